-- Kills weir at seeded random moments under load, and keeps the sender's side of the books.
--
--   local run = driver.new(server, function(n) return { id = "e" .. n } end)
--   run:crash(10)     -- ten lives, each ended by kill -9
--   run:finish()      -- one more, until every backlog is empty
--
-- A spec then compares `run.sent` and `run.acknowledged` with what its receivers took (see flaky.lua).
-- WEIR_TEST_SEED chooses other moments and loads, and WEIR_TEST_ROUNDS multiplies the lives.

local t = require "support"

local SEED = tonumber(os.getenv "WEIR_TEST_SEED") or 1
local ROUNDS = tonumber(os.getenv "WEIR_TEST_ROUNDS") or 1

---@class crash.Options
---@field connections? integer 4 by default. With 1, events are committed in the order of `sent`.
---@field batch? integer The most events in a request; 8 by default.
---@field requests? integer The most requests answered in one life; 24 by default.
---@field resend? boolean Send again, before anything new, whatever got no answer, 429 or a 5xx.

---@class crash.Driver
---@field server support.Server
---@field sent table[] Every event that was written to a connection, once each, in order.
---@field acknowledged table<string, true> By id: those that got a 2xx of their own.
---@field interrupted integer Requests that a kill left without an answer.
---@field package make fun(n: integer, random: fun(n?: integer): number): table
---@field package options crash.Options
---@field package random fun(n?: integer): number
---@field package pending table[]
local Driver = {}
Driver.__index = Driver

local driver = {}

---A generator of its own, called like math.random() or math.random(n).
---@param stream integer Tells one generator from another.
function driver.random(stream)
  local state = (SEED * 7919 + stream * 104729) % 2147483646 + 1
  return function(n)
    state = state * 48271 % 2147483647
    return n and state % n + 1 or state / 2147483647
  end
end

---@param server support.Server Not started.
---@param make fun(n: integer, random: fun(n?: integer): number): table The fields of the nth event, with an id.
---@param options? crash.Options
---@return crash.Driver
function driver.new(server, make, options)
  return setmetatable({
    server = server,
    sent = {},
    acknowledged = {},
    interrupted = 0,
    make = make,
    options = options or {},
    random = driver.random(0),
    pending = {},
  }, Driver)
end

local function next_events(self)
  local events = {}
  for i = 1, self.random(self.options.batch or 8) do
    events[i] = table.remove(self.pending, 1)
    if not events[i] then
      events[i] = t.event(self.make(#self.sent + 1, self.random))
      self.sent[#self.sent + 1] = events[i]
    end
  end
  return events
end

---@param response? support.Message
local function book(self, events, response)
  local statuses = response and response.body:find '^{"statuses"' and response:statuses() or {}
  for i, event in ipairs(events) do
    local status = statuses[i] or response and response.status
    if status and status < 300 then
      self.acknowledged[event.id] = true
    elseif self.options.resend and (not status or status == 429 or status >= 500) then
      self.pending[#self.pending + 1] = event
    end
  end
end

local function send(self, line)
  line.events = next_events(self)
  line.connection:send(#line.events == 1 and t.structured(line.events[1]) or t.batch(line.events))
end

-- The moment is a number of answers and then a pause, so that a slow machine sees as much as a fast one.
local function live_and_die(self)
  local lines, left = {}, self.random(self.options.requests or 24)
  self.server:start()
  for i = 1, self.options.connections or 4 do
    lines[i] = { connection = self.server:connect() }
    send(self, lines[i])
  end
  t.wait_until("answers under load", function()
    for _, line in ipairs(lines) do
      assert(not line.connection.closed, "weir closed a connection")
      if line.connection.responses[1] then
        book(self, line.events, line.connection:response())
        send(self, line)
        left = left - 1
      end
    end
    return left <= 0
  end)
  local moment = t.now() + self.random() ^ 3 * 0.01
  repeat
  until t.now() >= moment
  self.server:kill()

  for _, line in ipairs(lines) do
    local response = line.connection:response_or_close()
    if not response then self.interrupted = self.interrupted + 1 end
    book(self, line.events, response)
    line.connection:close()
  end
end

local function die_while_starting(self, seconds)
  local process = self.server:spawn()
  t.sleep(seconds)
  process:kill()
  assert(process.code == 128 + 9, "weir did not start after a kill:\n" .. process.stderr)
end

---Starts, loads and kills weir so many times. Before every third life it is also killed while it starts.
---@param between? fun(life: integer) Runs after each, while weir is down.
function Driver:crash(lives, between)
  for life = 1, lives * ROUNDS do
    if life % 3 == 1 then die_while_starting(self, self.random() * 0.06) end
    live_and_die(self)
    if between then between(life) end
  end
end

---Starts weir, sends what `resend` still owes, and returns its status once every backlog is empty.
function Driver:finish()
  self.server:start()
  t.wait_until("the last events to be accepted", function()
    local events = self.pending
    self.pending = {}
    if events[1] then book(self, events, self.server:batch(events)) end
    return not self.pending[1]
  end)
  return self.server:drain()
end

---Raises unless each acknowledged event has all its outputs, each other one all or none, and no output is
---without an event. Returns the number of outputs.
---@param outputs_of fun(event: table): table<string, any> The data of an event's outputs, by their names.
---@param found table<string, any> The same for all that was delivered or dead-lettered.
function Driver:check(outputs_of, found)
  local explained, total = {}, 0
  for _, event in ipairs(self.sent) do
    local present, missing = nil, nil
    for name, data in pairs(outputs_of(event)) do
      if found[name] == nil then
        missing = name
      else
        assert(t.json.encode(found[name]) == t.json.encode(data), name .. " was altered")
        present, explained[name], total = name, true, total + 1
      end
    end
    if missing and self.acknowledged[event.id] then
      error(("event %s was acknowledged, but %s is lost"):format(event.id, missing), 2)
    end
    if missing and present then error(("%s exists, but %s does not"):format(present, missing), 2) end
  end
  for name in pairs(found) do
    assert(explained[name], name .. " was invented")
  end
  return total
end

return driver
