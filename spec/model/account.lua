-- The model of one backlog: each event that has entered it, and the state that it is in.
local Account = {}
Account.__index = Account

function Account.new(name)
  local counts = { waiting = 0, delivered = 0, dropped = 0, dead = 0, forwarded = 0, replaced = 0 }
  return setmetatable({ name = name, entries = {}, counts = counts }, Account)
end

---Raises unless `holds`.
function Account:expect(holds, format, ...)
  if not holds then error(("%s: " .. format):format(self.name, ...), 0) end
end

---@param entry table Has the `event`.
function Account:enter(entry)
  entry.name, entry.state = entry.event.data.name, "waiting"
  self:expect(not self.entries[entry.name], "%s has entered twice", entry.name)
  self.entries[entry.name] = entry
  self.counts.waiting = self.counts.waiting + 1
  return entry
end

---The entry of this name, which must be in this state.
function Account:find(name, state)
  local entry = self.entries[name]
  self:expect(entry, "%s has turned up, but was never accepted", name)
  self:expect(entry.state == state, "%s should be %s, but it is %s", name, state, entry.state)
  return entry
end

function Account:move(entry, state)
  self.counts[entry.state] = self.counts[entry.state] - 1
  self.counts[state] = self.counts[state] + 1
  entry.state = state
end

return Account
