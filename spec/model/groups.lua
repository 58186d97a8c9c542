-- The model of one join. Times are in milliseconds.
local Groups = {}
Groups.__index = Groups

---@param needed integer? Without it, a group is complete when its window ends.
---@param by_slot boolean Whether a part replaces an earlier one of its type.
function Groups.new(within, needed, by_slot)
  return setmetatable(
    { within = within, needed = needed, by_slot = by_slot, open = {}, of_part = {} },
    Groups
  )
end

function Groups:close_expired(now)
  for key, group in pairs(self.open) do
    if group.ends <= now then
      self.open[key], group.closed, group.complete = nil, true, not self.needed
    end
  end
end

---@return boolean taken False if the group has this event already.
---@return table? replaced
function Groups:add(ev, now)
  self:close_expired(now)
  local group = self.open[ev.key] or { parts = {}, ends = now + self.within }
  local replaced
  for _, part in ipairs(group.parts) do
    if part.id == ev.id then return false end
  end
  for i, part in ipairs(self.by_slot and group.parts or {}) do
    if part.type == ev.type then replaced = table.remove(group.parts, i) end
  end
  table.insert(group.parts, ev)
  self.of_part[ev.data.name] = group
  group.closed = #group.parts == self.needed
  group.complete = group.closed
  self.open[ev.key] = not group.closed and group or nil
  return true, replaced
end

return Groups
