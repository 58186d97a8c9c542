local weir = require "weir"

local version = require "version"

weir.config { dedupe = "1m", limits = { cpu = "100ms" } }

local function sink(name, options)
  options.url, options.concurrency = weir.env(name:upper() .. "_URL"), 8
  options.retry = { base = version % 2 == 0 and "10ms" or "20ms", cap = "1s" }
  return weir.sink(name, options)
end

local single = sink("single", {
  on_failure = function()
    weir.count "failures"
  end,
})
local batched = sink("batched", { batch = { count = 20, wait = "50ms" } })
local ordered = sink("ordered", { order_by = "customer" })
local crm = weir.service("crm", { url = weir.env "CRM_URL", timeout = "200ms", concurrency = 8 })
local tiers = weir.store("tiers", { ttl = "2s" })

weir.every("tick", "1s", function()
  weir.count "ticks"
end)

weir.on("order", function(ev)
  batched:send(ev)
  ev.data.tier = tiers:get(ev.customer)
  if not ev.data.tier then
    local res = crm:get("/" .. ev.customer)
    if not (res and res.ok) then return weir.retry "1s" end
    ev.data.tier = res.body
    tiers:set(ev.customer, res.body)
  end
  ordered:send(ev)
end)

weir.on("later", function(ev)
  ev.type = "plain"
  weir.emit(ev, { after = "100ms" })
end)

weir.on({ "plain", "poison", "repeat", "throws", "spins" }, single)
weir.on("throws", function()
  error "a mistake in the script"
end)
weir.on("spins", function()
  repeat
  until false
end)

local function release(got)
  for _, part in pairs(got) do
    batched:send(part)
  end
end

weir.join("pairs", {
  by = "pair",
  within = "1s",
  parts = { left = "left", right = "right" },
  complete = release,
  expired = release,
})
