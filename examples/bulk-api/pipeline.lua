local weir = require "weir"

local function encode(events)
  local lines = {}
  for _, ev in ipairs(events) do
    -- With an id of its own, an event that is sent twice is stored once.
    lines[#lines + 1] = weir.json.encode { index = { _id = ev.source .. " " .. ev.id } }
    -- Unchanged data keeps its spelling, line ends included. In JSON those are only ever white space.
    lines[#lines + 1] =
      weir.json.encode({ type = ev.type, time = ev.time, data = ev.data }):gsub("[\r\n]", " ")
  end
  return table.concat(lines, "\n") .. "\n", { ["content-type"] = "application/x-ndjson" }
end

local function decode(res)
  local statuses = {}
  for i, item in ipairs(assert(res:json()).items) do
    statuses[i] = { item.index.status, item.index.error and item.index.error.reason }
  end
  return statuses
end

local search = weir.sink("search", {
  url = weir.env "SEARCH_URL",
  headers = { authorization = "ApiKey " .. weir.secret "SEARCH_KEY" },
  batch = { count = 500, bytes = "5MB", wait = "200ms" },
  encode = encode,
  decode = decode,
})

weir.on("shop.*", function(ev)
  local tenant = tostring(ev.tenant or "")
  if not tenant:find "^[%l%d]+$" then
    return weir.reject(422, "tenant must be lower-case letters and digits")
  end
  search:send(ev, { path = "/orders-" .. tenant .. "/_bulk" })
end)
