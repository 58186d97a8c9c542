-- Reloads under load, with every event accounted for. The scenario `reloads` and a test share it.

local t = require "support"

local churn = {}

local CONNECTIONS, BATCH = 4, 25

-- One event in a batch waits for a service, so that old versions are still at work after a reload.
local PIPELINE = [[
  local version = require "version"
  local out = weir.sink("out", { url = weir.env "OUT", batch = { count = 100 + version % 2 } })
  local service = weir.service("service", { url = weir.env "SERVICE", timeout = "30s" })
  local totals = weir.store "totals"
  weir.every("tick", "50ms", function() weir.count "ticks" end)
  weir.before("*", function(ev) ev.first = version end)
  weir.on("wait", function() assert(service:get "/") end)
  weir.on("*", function(ev)
    ev.last, ev.data = version, totals:incr "total"
    out:send(ev)
  end)
]]

local BROKEN = {
  "return { 1",
  'require("weir").sink("half", { url = "http://127.0.0.1:1" }) error "after a declaration"',
  'require("weir").store("totals", { size = 1 })',
  "local function f() return 1 + f() end f()",
}

---@class bench.Churn
---@field server support.Server
---@field reloads integer
---@field refused integer
---@field requests integer
---@field events integer
---@field package connections support.Connection[]
---@field package missing table<string, true> The ids of events that have not arrived yet.
local Churn = {}
Churn.__index = Churn

function churn.start()
  local self = { reloads = 0, refused = 0, requests = 0, events = 0, connections = {}, missing = {} }
  local out
  out = t.receiver(function()
    for _, event in ipairs(out.events) do
      assert(event.first == event.last, "a mix of versions ran event " .. event.id)
      assert(self.missing[event.id], "event " .. event.id .. " came twice")
      self.missing[event.id] = nil
    end
    out.events, out.accepted, out.requests = {}, {}, {}
  end)
  local env = { OUT = out, SERVICE = t.receiver { delay = 0.005 } }
  self.server = t.start(PIPELINE, { env = env, files = { ["version.lua"] = "return 0" } })
  for i = 1, CONNECTIONS do
    self.connections[i] = self.server:connect()
  end
  return setmetatable(self, Churn)
end

---A batch on each connection, which must all be accepted.
---@package
function Churn:send_round()
  for _, connection in ipairs(self.connections) do
    connection:send(t.batch(t.events(BATCH, function(i)
      self.events = self.events + 1
      self.missing[tostring(self.events)] = true
      return { id = tostring(self.events), type = i == 1 and "wait" or "plain" }
    end)))
  end
  for _, connection in ipairs(self.connections) do
    connection:response():expect(202)
    self.requests = self.requests + 1
  end
end

---Reloads `count` more times, every fifth with a broken version. Raises unless each event then has arrived once.
function Churn:run(count)
  for _ = 1, count do
    self.reloads = self.reloads + 1
    local broken = self.reloads % 5 == 0 and BROKEN[self.refused % #BROKEN + 1]
    t.files.write(self.server.dir .. "/version.lua", broken or ("return " .. self.reloads))
    local command = t.spawn { t.program, "reload", "--data-dir", self.server.data_dir }
    repeat
      self:send_round()
    until command.code
    assert(command:wait() == (broken and 1 or 0), "a reload ended wrongly: " .. command.stderr)
    self.refused = self.refused + (broken and 1 or 0)
  end
  t.wait_until("every accepted event", function()
    return next(self.missing) == nil
  end)
end

return churn
