-- The pipeline that fills a release's data directory, when $MAKING is set, and that later drains it. What must
-- still wait when a test runs, years from now, waits for a century. What must be over by then takes seconds.
local weir = require "weir"

local making = weir.env("MAKING", "") ~= ""
local CENTURY, MOMENT = "36500d", "3s"

weir.config { dedupe = CENTURY, limits = { hops = 2 } }

local sinks = {}

local function sink(name, options)
  options.url = weir.env "OUT" .. "/" .. name
  options.retry = { base = MOMENT, cap = MOMENT, jitter = false, expire = CENTURY }
  sinks[name] = weir.sink(name, options)
  return sinks[name]
end

local blobs =
  weir.blobs("large", { dir = "blobs", url = "http://weir.test/blobs", ttl = making and "1h" or "1s" })

sink("paused", { mode = "structured" })
sink("binary", {})
sink("keyed", { order_by = "partitionkey" })
sink("partly", { rate = making and 0.001 })
sink("retried", {})
sink("delayed", {})
sink("refusing", {})
sink("forwarding", { dead_letter = { to = sink("triage", {}) } })
sink("claimed", { claim_check = { store = blobs, over = 8 } })
sink("out", {})
if weir.env("RETIRED", "") ~= "" then sink("retired", {}) end

-- The path names the sink.
weir.on("plain", function(ev)
  sinks[ev.request_path:sub(2)]:send(ev)
end)

weir.on("addressed", function(ev)
  sinks.binary:send(ev, { path = "/rows/7", query = { mode = "a b" } })
end)

weir.on("delayed", function(ev)
  sinks.delayed:send(ev, { after = ev.id == "far" and CENTURY or MOMENT })
end)

weir.on("chain", function(ev)
  sinks.out:send(ev:child { type = "link", subject = ev.request_path, data = ev.data })
  weir.emit(ev:child { type = "chain", data = { link = ev.data.link + 1 } })
end)

local function report(type)
  return function(got, key)
    local ids = {}
    for slot, part in pairs(got) do
      ids[tostring(slot)] = part.id
    end
    sinks.out:send { type = type, data = { key = key, ids = ids } }
  end
end

weir.join("pairs", {
  by = { "building", "room" },
  within = CENTURY,
  parts = { door = "door", motion = "motion" },
  complete = report "pair",
})

weir.join("threes", { by = "room", within = CENTURY, collect = "item", count = 3, complete = report "three" })

weir.join("brief", {
  by = "room",
  within = MOMENT,
  collect = "brief",
  count = 2,
  complete = report "brief.complete",
  expired = report "brief.expired",
})

weir.join("lapsing", {
  by = "room",
  within = making and "1ms" or CENTURY,
  collect = "lapsing",
  count = 2,
  complete = report "lapsing",
})
