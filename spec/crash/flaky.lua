-- A receiver that fails in every way at seeded random, and remembers which events it said yes to.

local driver = require "crash.driver"
local t = require "support"

-- All of these ask for another attempt.
local MISHAPS = { 500, 503, 429, 408, { close = true }, { status = 500, delay = 0.02 } }

---@class crash.Flaky: support.Receiver
---@field taken table[] The events that got a 2xx of their own, in order, repeats too.

---@param stream integer As for `driver.random`.
---@param refuses? fun(event: table): boolean? Events that always get 400.
---@return crash.Flaky
return function(stream, refuses)
  local random, taken = driver.random(stream), {}
  local function status_of(event, may_fail)
    if refuses and refuses(event) then return 400 end
    if may_fail and random(8) == 1 then return 500 end
    taken[#taken + 1] = event
    return 202
  end

  local receiver = t.receiver(function(request)
    if random(8) == 1 then return MISHAPS[random(#MISHAPS)] end
    local events, mode = request:events()
    local delay = random(8) == 1 and 0.01 or nil
    if mode ~= "batch" then return { status = status_of(events[1]), delay = delay } end
    local statuses = {}
    for i, event in ipairs(events) do
      statuses[i] = { index = i - 1, status = status_of(event, true) }
    end
    return { status = 207, json = { statuses = statuses }, delay = delay }
  end) --[[@as crash.Flaky]]
  receiver.taken = taken
  return receiver
end
