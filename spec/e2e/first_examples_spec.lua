-- The examples that a newcomer meets first, run as their READMEs say.

local t = require "support"

local function sample(example)
  return t.files.read(t.root .. "/examples/" .. example .. "/events.json")
end

describe("the example", function()
  it("filter-enrich delivers the orders, with their priority", function()
    local out = t.receiver()
    local server = t.start("examples/filter-enrich/pipeline.lua", { env = { ORDERS_URL = out } })
    assert.same({ 202, 202, 400, 202 }, server:batch(sample "filter-enrich"):expect(207):statuses())
    local priorities = {}
    for _, event in ipairs(out:wait_for(2)) do
      priorities[event.id] = event.data.priority
    end
    assert.same({ ["order-1"] = "high", ["order-4"] = "normal" }, priorities)
  end)

  it("split-replies answers with an event for each line", function()
    local replies =
      t.start("examples/split-replies/pipeline.lua"):batch(sample "split-replies"):expect(200):events()
    assert.same({ "LAMP-1", "CABLE-2", "SOCKS-3" }, t.pluck(replies, "subject"))
  end)
end)
