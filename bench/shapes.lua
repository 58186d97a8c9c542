-- Work of many shapes, each of which can be made at any size within the default limits.

local cost = require "bench.cost"
local numbered = require "support.numbered"
local t = require "support"

local HEAD = cost.HEAD

---@class bench.Shape
---@field name string
---@field size integer The larger of the two that are measured.
---@field pipeline string|fun(n: integer): string It may use the sink URL in `url`.
---@field request fun(n: integer): support.Request|string
---@field status? integer 200 by default.
---@field queue? string "memory" by default.
---@field answer? support.Script The receiver's.
---@field finish? fun(n: integer, server: support.Server, out: support.Receiver, connection: support.Connection)

local function handler(body)
  return 'weir.on("t", function(ev) ' .. body .. " end)"
end

local REPLY = handler 'ev.region = "eu" weir.reply(ev)'
local TABLES = handler "ev.data.seen = true weir.reply(ev)"

local function structured(members)
  return t.structured(cost.event(members))
end

---@param item string
local function object_of(item)
  return function(n)
    return structured(('"n":%d,"data":{%s}'):format(n, numbered(n, item)))
  end
end

local function items(n)
  return structured(('"n":%d,"data":{"items":[%s]}'):format(n, numbered(n, '{"sku":"A#","qty":#}')))
end

local function each_item(body)
  return handler('for i = 1, ev.n do local item = "items[" .. i .. "]" ' .. body .. " end weir.reply(ev)")
end

local function extensions(n)
  return structured(numbered(n, '"e#":#'))
end

local function counted(n)
  return structured('"n":' .. n)
end

local function batch_of(members)
  return function(n)
    return cost.batch(n, members)
  end
end

local function sink(options)
  return ('local out = weir.sink("out", { url = url, %s }) '):format(options or "")
end

local function delivered(n, _, out)
  out:wait_for(n)
end

local function drained(_, server)
  server:drain()
end

local function statuses_by_id(request)
  local entries = {}
  for i, event in ipairs(request:events()) do
    entries[i] = ('{"id":"%s","status":202}'):format(event.id)
  end
  return { status = 207, body = '{"statuses":[' .. table.concat(entries, ",") .. "]}" }
end

local LARGE_BATCH = 'batch = { count = 10000, bytes = "16MB" }'
local PADDING = ("x"):rep(40)

-- stylua: ignore
---@type bench.Shape[]
local shapes = {
  { name = "keys, as tables", size = 300000, pipeline = TABLES, request = object_of '"k#":#' },
  { name = "one key repeated", size = 300000, pipeline = TABLES, request = object_of '"k":[#]' },
  { name = "keys that differ only in the middle", size = 20000, pipeline = TABLES, request = object_of(('"%s#%s":1'):format(PADDING, PADDING:rep(2))) },
  { name = "keys with escapes", size = 200000, pipeline = TABLES, request = object_of '"\\u00e9#":1' },
  { name = "big integers", size = 100000, pipeline = TABLES, request = object_of '"k#":123456789012345678901#' },
  { name = "keys, each changed in a table", size = 200000, request = object_of '"k#":#',
    pipeline = handler "for k, v in pairs(ev.data) do ev.data[k] = v + 7 end weir.reply(ev)" },
  { name = "elements, sorted in a table", size = 100000, request = items,
    pipeline = handler "table.sort(ev.data.items, function(a, b) return a.sku > b.sku end) weir.reply(ev)" },
  { name = "escapes in one string", size = 1000000, pipeline = handler 'ev:set("b", ev:get "a") weir.reply(ev)',
    request = function(n) return structured('"data":{"a":"' .. ("\\n\\u00e9"):rep(n) .. '"}') end },
  { name = "digits in one number", size = 5000000, pipeline = TABLES,
    request = function(n) return structured('"data":{"a":1.' .. ("7"):rep(n) .. "e1}") end },

  { name = "ev:get of each element", size = 100000, request = items, pipeline = each_item 'ev:get(item .. ".qty")' },
  { name = "ev:set in each element", size = 100000, request = items, pipeline = each_item 'ev:set(item .. ".qty", ev:get(item .. ".qty") + 1)' },
  { name = "ev:set of new elements", size = 100000, request = items, pipeline = each_item 'ev:set({ "more", i }, ev:get(item))' },
  { name = "ev:set removing the first", size = 100000, request = items, pipeline = each_item 'ev:set("items[1]", nil)' },
  { name = "ev:set of each key", size = 100000, request = object_of '"k#":#', pipeline = each_item 'ev:set("new" .. i, ev:get("k" .. i)) ev:set("k" .. i, nil)' },
  { name = "ev:set beside ev.data", size = 100000, request = items, pipeline = each_item 'ev:set(item .. ".qty", ev.data.items[i].qty + 1)' },
  { name = "a clone for each element", size = 50000, request = items,
    pipeline = each_item "local part = ev:clone() part.data = ev:get(item) weir.reply(part)" },
  { name = "a child for each element", size = 50000, request = items,
    pipeline = handler 'for _, item in ipairs(ev.data.items) do weir.reply(ev:child { type = "c", data = item }) end' },

  { name = "extensions", size = 200000, pipeline = REPLY, request = extensions },
  { name = "one extension repeated", size = 500000, pipeline = REPLY, request = function(n) return structured(numbered(n, '"e":1')) end },
  { name = "extensions, each set and removed", size = 100000, request = extensions,
    pipeline = handler 'for name in pairs(ev:attrs()) do if name:find "^e%d" then ev[name], ev[name .. "x"] = nil, 1 end end weir.reply(ev)' },
  { name = "extensions, through a queue", size = 200000, status = 202, request = extensions, finish = drained,
    pipeline = sink 'mode = "structured"' .. handler "ev.region = 1 out:send(ev)" },
  { name = "ce- headers", size = 4000, pipeline = REPLY, request = function(n) return HEAD .. numbered(n, "ce-e#: 1\r\n", "") .. "\r\n" end },
  { name = "a webhook's headers, of one name", size = 5000, status = 202,
    pipeline = 'weir.webhook("/", {}, function(req) return { type = "t", data = req.headers } end)',
    request = function(n) return HEAD .. ("a: 12345\r\n"):rep(n) .. "\r\n" end },
  { name = "a webhook's form fields, of one name", size = 200000, status = 202,
    pipeline = 'weir.webhook("/", {}, function(req) return { type = "t", data = req:form() } end)',
    request = function(n) return { body = numbered(n, "a=%41#", "&") } end },
  { name = "chunks of one byte", size = 1000000, pipeline = REPLY,
    request = function(n) return HEAD .. "transfer-encoding: chunked\r\n\r\n" .. ("1\r\nx\r\n"):rep(n) .. "0\r\n\r\n" end },
  { name = "pipelined requests", size = 20000, pipeline = handler "", status = 202,
    request = function(n) return (HEAD .. "\r\n"):rep(n) end,
    finish = function(n, _, _, connection) t.wait_until("every answer", function() return #connection.responses == n - 1 end) end },

  { name = "members that reply", size = 10000, pipeline = REPLY, request = batch_of() },
  { name = "members that fail", size = 10000, status = 500, pipeline = handler 'error "no"', request = batch_of() },
  { name = "members that wait for a look-up", size = 10000, status = 202, request = batch_of(),
    pipeline = 'local s = weir.service("s", { url = url, timeout = "30s" })' .. handler 'assert(s:get "/")' },
  { name = "keys in a store", size = 100000, status = 202, request = counted,
    pipeline = 'local s = weir.store("s", { max = "1MB", ttl = "1h" })' .. handler "for i = 1, ev.n do s:set(i, i) end" },
  { name = "sinks", size = 2000, status = 202, request = counted, finish = delivered, pipeline = function(n)
    return ('local sinks = {} for i = 1, %d do sinks[i] = weir.sink("s" .. i, { url = url }) end '):format(n)
      .. handler "for _, out in ipairs(sinks) do out:send(ev) end" end },
}

-- stylua: ignore
---@type bench.Shape[]
local queued = {
  { name = "outputs", size = 100000, request = counted, finish = delivered,
    pipeline = sink "batch = true" .. handler "for _ = 1, ev.n do out:send(ev) end" },
  { name = "outputs, each with its own delay", size = 50000, request = counted, finish = delivered,
    pipeline = sink "batch = true" .. handler "for i = 1, ev.n do out:send(ev, { after = i % 500 / 1000 }) end" },
  { name = "emits", size = 50000, request = counted, finish = drained,
    pipeline = 'weir.on("c", function() end)' .. handler 'for _ = 1, ev.n do weir.emit(ev:child { type = "c" }) end' },
  { name = "dedupe marks", size = 10000, request = batch_of(), pipeline = "config.dedupe = 60 " .. handler "" },
  { name = "statuses matched by id", size = 10000, request = batch_of(), answer = statuses_by_id, finish = drained,
    pipeline = sink(LARGE_BATCH) .. 'weir.on("t", out)' },
  { name = "a receiver's replies", size = 10000, request = counted, finish = drained,
    answer = function(request) local reply = cost.batch(request:events()[1].n) return { status = 200, headers = reply.headers, body = reply.body } end,
    pipeline = sink 'mode = "structured", replies = true' .. handler "if ev.n then out:send(ev) end" },
  { name = "ordered keys", size = 10000, request = batch_of '"k":#', finish = delivered,
    pipeline = sink 'batch = true, order_by = "k"' .. 'weir.on("t", out)' },
  { name = "events with one ordered key", size = 1000, request = batch_of '"k":1', finish = delivered,
    pipeline = sink 'order_by = "k"' .. 'weir.on("t", out)' },
  { name = "dead letters", size = 10000, request = batch_of(), answer = 410, finish = drained,
    pipeline = sink "batch = true" .. 'weir.on("t", out)' },
  { name = "retries", size = 10000, request = batch_of(), answer = 500, finish = drained,
    pipeline = sink 'batch = true, retry = { attempts = 3, base = "50ms" }' .. 'weir.on("t", out)' },
  { name = "parts of one group", size = 10000, request = batch_of '"k":1', finish = drained, pipeline = function(n)
    return ('weir.join("j", { by = "k", within = "1h", collect = "t", count = %d, complete = function() end })'):format(n) end },
  { name = "open groups", size = 10000, request = batch_of '"k":#',
    pipeline = 'weir.join("j", { by = "k", within = "1h", collect = "t", count = 2, complete = function() end })' },
}

for _, queue in ipairs { "memory", "disk" } do
  for _, shape in ipairs(queued) do
    local named = { name = shape.name .. ", " .. queue, queue = queue, status = 202 }
    shapes[#shapes + 1] = setmetatable(named, { __index = shape })
  end
end

return shapes
