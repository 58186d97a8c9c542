local dialects = require "dialects"
local weir = require "weir"

-- Why the dialect could not give each of these events its own status, if so.
local function fault_in(events, dialect)
  local seen = {}
  for number, ev in ipairs(events) do
    local id = type(ev) ~= "number" and type(ev) ~= "boolean" and ev ~= weir.null and ev.id
    if type(id) ~= "string" or not id:find(dialect.id) then
      return "event " .. number .. " has no usable id"
    end
    if seen[id] then return "event " .. number .. " repeats an id" end
    seen[id] = true
  end
end

-- A webhook may return only valid events. So that an invalid one fails alone, another stands in for it.
local function event_or_stand_in(fields)
  local valid, ev = pcall(weir.event, fields)
  return valid and ev or { id = fields.id, type = "invalid" }
end

for name, dialect in pairs(dialects) do
  local function respond(statuses)
    return 200, dialect.answer(statuses)
  end
  weir.webhook("/" .. name, { respond = respond }, function(req)
    local items = dialect.read(req)
    if type(items) ~= "table" or next(items) and not items[1] then
      return weir.reject(400, "expected a list of events")
    end
    local fault = fault_in(items, dialect)
    if fault then return weir.reject(400, fault) end
    local events = {}
    for i, fields in ipairs(items) do
      events[i] = event_or_stand_in(fields)
    end
    return events
  end)
end

local spoken = dialects[weir.env "DIALECT"] or error "DIALECT must be result, by-id or by-status"

local out = weir.sink("out", {
  url = weir.env "OUT_URL",
  batch = true,
  encode = function(events)
    local fault = fault_in(events, spoken)
    if fault then error(fault) end
    return spoken.write(events)
  end,
  decode = function(res, events)
    local outcomes, statuses = spoken.outcomes(res), {}
    for i, ev in ipairs(events) do
      statuses[i] = outcomes[ev.id]
    end
    return statuses
  end,
})

weir.on("shop.order.placed", function(ev)
  if ev:get("total", 0) <= 0 then return weir.reject(422, "total must be positive") end
  out:send(ev)
end)

weir.otherwise(function()
  return weir.reject(400, "not a valid order")
end)
