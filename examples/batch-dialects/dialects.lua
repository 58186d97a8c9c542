-- Each dialect has `id`, the pattern of the ids that it can carry; `read` and `answer` for a receiver; and
-- `write` and `outcomes` for a sender.

local function status_of(entry)
  return entry.status < 300 and 200 or entry.status
end

local function read_batch(req)
  return req:json()
end

local function write_batch(events)
  return events, { ["content-type"] = "application/cloudevents-batch+json" }
end

local result = { id = "." }

function result.read(req)
  local body = req:json()
  return type(body) == "table" and body.events
end

function result.answer(statuses)
  local by_id = {}
  for _, entry in ipairs(statuses) do
    by_id[entry.id] = { status = status_of(entry), message = entry.error or "accepted" }
  end
  return { result = by_id }
end

function result.write(events)
  return { events = events }
end

function result.outcomes(res)
  local outcomes = {}
  for id, entry in pairs(assert(res:json()).result) do
    outcomes[id] = { entry.status, entry.message }
  end
  return outcomes
end

-- A header's name has no letter case, so neither may an id here.
local by_id = { id = "^[%l%d_.-]+$", read = read_batch, write = write_batch }

function by_id.answer(statuses)
  local headers = {}
  for _, entry in ipairs(statuses) do
    headers["ce-" .. entry.id] = status_of(entry)
  end
  return "", headers
end

function by_id.outcomes(res)
  local outcomes = {}
  for name, status in pairs(res.headers) do
    if name:find "^ce%-" then outcomes[name:sub(4)] = status end
  end
  return outcomes
end

local by_status = { id = "^[^,%s%c]+$", read = read_batch, write = write_batch }

function by_status.answer(statuses)
  local headers = {}
  for _, entry in ipairs(statuses) do
    local name = "ce-status-" .. status_of(entry)
    headers[name] = headers[name] or {}
    table.insert(headers[name], entry.id)
  end
  for name, ids in pairs(headers) do
    headers[name] = table.concat(ids, ",")
  end
  return "", headers
end

function by_status.outcomes(res)
  local outcomes = {}
  for name, ids in pairs(res.headers) do
    local status = name:match "^ce%-status%-(%d+)$"
    for id in (status and ids or ""):gmatch "[^,%s]+" do
      outcomes[id] = status
    end
  end
  return outcomes
end

return { result = result, ["by-id"] = by_id, ["by-status"] = by_status }
