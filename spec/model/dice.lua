-- Random choices, all from math.random, which a run seeds.
local dice = {}

function dice.chance(probability)
  return math.random() < probability
end

function dice.pick(list)
  return list[math.random(#list)]
end

---`value`, or else nil.
function dice.maybe(probability, value)
  return dice.chance(probability) and value or nil
end

return dice
