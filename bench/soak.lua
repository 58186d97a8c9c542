-- A steady load on pipelines/soak.lua, with faults and reloads, and the books on every event.
-- The scenario `soak` and a test share it.

local driver = require "crash.driver"
local flaky = require "crash.flaky"
local t = require "support"

local soak = {}

local TICK, CUSTOMERS = 0.1, 50
local SINKS = { "single", "batched", "ordered" }
local NOTE = ("x"):rep(1000)

-- For each type of event: the statuses that it may get, and who must have it after a 202.
local KINDS = {
  order = { statuses = { [202] = true, [503] = true }, "batched", "ordered" },
  later = { statuses = { [202] = true }, "single" },
  left = { statuses = { [202] = true }, "batched" },
  right = { statuses = { [202] = true }, "batched" },
  poison = { statuses = { [202] = true }, "letters" },
  ["repeat"] = { statuses = { [202] = true } },
  throws = { statuses = { [500] = true } },
  spins = { statuses = { [500] = true } },
}

---@class bench.Account
---@field owed integer
---@field arrived table<string, boolean> By id, for each event that is owed.
---@field arrivals integer Without repeats.

---@class bench.Soak
---@field server support.Server
---@field events integer Sent so far.
---@field package ticks integer
---@field package accounts table<string, bench.Account> For each sink, and for the dead letters.
---@field package receivers table<string, any> As spec/crash/flaky.lua makes them.
---@field package crm support.Receiver
---@field package latest table<string, integer> The last id of each customer at the ordered sink.
local Soak = {}
Soak.__index = Soak

local function start_crm()
  local random, mishaps = driver.random(0), { 500, { close = true }, { delay = 0.3 } }
  return t.receiver(function()
    return mishaps[random(60)] or { status = 200, body = "gold" }
  end)
end

local function is_poison(event)
  return event.type == "poison"
end

function soak.start()
  local self = { events = 0, ticks = 0, receivers = {}, latest = {}, crm = start_crm() }
  local env = { CRM_URL = self.crm }
  self.accounts = { letters = { owed = 0, arrived = {}, arrivals = 0 } }
  for stream, name in ipairs(SINKS) do
    self.accounts[name] = { owed = 0, arrived = {}, arrivals = 0 }
    self.receivers[name] = flaky(stream, is_poison)
    env[name:upper() .. "_URL"] = self.receivers[name]
  end
  self.server = t.start(
    t.files.read(t.root .. "/bench/pipelines/soak.lua"),
    { env = env, flags = { queue = "disk" }, files = { ["version.lua"] = "return 0" } }
  )
  return setmetatable(self, Soak)
end

---@package
function Soak:next_batch()
  local tick, batch = self.ticks, {}
  local function add(type, fields)
    self.events = self.events + 1
    fields.id, fields.type, fields.data = fields.id or tostring(self.events), type, { note = NOTE }
    batch[#batch + 1] = fields
  end
  for _ = 1, 5 do
    add("order", { customer = "c" .. self.events % CUSTOMERS })
  end
  add("later", {})
  add("repeat", { id = tostring(self.events) })
  add("left", { pair = tick })
  if tick % 5 ~= 0 then add("right", { pair = tick - 1 }) end
  add(tick % 5 == 0 and "poison" or "throws", {})
  if tick % 100 == 1 then add("spins", {}) end
  return batch
end

---@package
function Soak:send(connection)
  local batch = self:next_batch()
  local response = connection:request(t.batch(batch))
  local statuses = response.status == 207 and response:statuses() or {}
  for i, event in ipairs(batch) do
    local kind, status = KINDS[event.type], statuses[i] or response.status
    assert(kind.statuses[status], ("event %s of type %s got %d"):format(event.id, event.type, status))
    for _, name in ipairs(status == 202 and kind or {}) do
      local account = self.accounts[name]
      account.arrived[event.id], account.owed = false, account.owed + 1
    end
  end
end

---@package
function Soak:credit(name, event)
  local account = self.accounts[name]
  local arrived = account.arrived[event.id]
  assert(arrived ~= nil and event.type ~= "repeat", ("%s was not owed event %s"):format(name, event.id))
  assert(event.data.note == NOTE, ("the data of event %s changed"):format(event.id))
  account.arrived[event.id], account.arrivals = true, account.arrivals + (arrived and 0 or 1)
  if name == "ordered" then
    assert(tonumber(event.id) >= (self.latest[event.customer] or 0), "event " .. event.id .. " came late")
    self.latest[event.customer] = tonumber(event.id)
  end
end

---Enters what the receivers took in the books, and has them forget it.
---@package
function Soak:collect()
  for name, receiver in pairs(self.receivers) do
    for i, event in ipairs(receiver.taken) do
      self:credit(name, event)
      receiver.taken[i] = nil
    end
    receiver.requests, receiver.events, receiver.accepted = {}, {}, {}
  end
  self.crm.requests = {}
end

---As an operator would, since dead letters are kept for ever.
---@package
function Soak:purge_letters()
  local ids = {}
  for i, letter in ipairs(self.server:dead_letters()) do
    self:credit("letters", letter.event)
    ids[i] = letter.id
  end
  if #ids > 0 then assert(self.server:cli("dlq", "purge", unpack(ids)).code == 0, "the purge failed") end
end

---@package
function Soak:reload()
  local path = self.server.dir .. "/version.lua"
  t.files.write(path .. ".new", self.ticks % 25 == 0 and "return {" or "return " .. self.ticks)
  assert(os.rename(path .. ".new", path))
  self.server:signal "sighup"
end

---Keeps up the load, with a reload twice a second. Each receiver in turn is down for a twelfth of the time.
---@param seconds number
---@param on_tick? function
function Soak:run(seconds, on_tick)
  local connection, started = self.server:connect(), t.now()
  for turn, name in ipairs(SINKS) do
    local function go_on_until(twelfths)
      repeat
        local next_tick = t.now() + TICK
        self.ticks = self.ticks + 1
        if self.ticks % 5 == 0 then self:reload() end
        self:send(connection)
        self:collect()
        if on_tick then on_tick() end
        t.sleep(next_tick - t.now())
      until t.now() >= started + seconds * ((turn - 1) * 4 + twelfths) / 12
    end
    self.receivers[name]:stop()
    go_on_until(1)
    self.receivers[name]:start()
    go_on_until(4)
    self:purge_letters()
  end
  connection:close()
end

---Waits for every backlog, and raises unless the receivers, the dead letters and weir's own counts all agree
---with what was accepted.
---@return { delivered: integer, dead: integer }
function Soak:close_books()
  self.server:wait_for_counts("pairs", { open_groups = 0 })
  local status, delivered = assert(self.server:drain()), 0
  self:collect()
  self:purge_letters()
  for name, account in pairs(self.accounts) do
    local counted = name == "letters" and account.owed or status.sinks[name].delivered
    if account.owed == 0 or account.arrivals ~= account.owed or counted ~= account.owed then
      error(
        ("%s was owed %d and got %d; weir counts %d"):format(name, account.owed, account.arrivals, counted)
      )
    end
    delivered = delivered + (name == "letters" and 0 or counted)
  end
  return { delivered = delivered, dead = self.accounts.letters.owed }
end

return soak
