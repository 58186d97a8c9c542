-- The pipeline under test. $VERSION says what it declares (see versions.lua), and each event carries the steps
-- that its handler takes (see tasks.lua). Each transaction also sends a receipt, so that the model learns which
-- of them committed, and in what order.
local weir = require "weir"

local version = weir.json.decode(weir.env "VERSION")

weir.config { batches = version.batches, dedupe = version.dedupe, limits = { hops = version.hops } }

local receipts = weir.sink("receipts", { url = "http://receipts", order_by = "type" })
local lookup = weir.service("lookup", { url = "http://lookup" })

local function on_failure(_, fail)
  if fail.status == 410 then return weir.drop "it is gone" end
  if fail.status == 423 then return weir.retry "3s" end
  if fail.status == 409 then return weir.dead { errorid = "conflict" } end
end

local sinks = {}
for _, name in ipairs(version.order) do
  local sink = version.sinks[name]
  sinks[name] = weir.sink(name, {
    url = sink.url,
    mode = sink.mode,
    batch = sink.batch,
    concurrency = sink.concurrency,
    rate = sink.rate,
    timeout = "10s",
    retry = sink.retry,
    breaker = sink.breaker,
    order_by = sink.ordered and "key",
    max_backlog = sink.max_backlog,
    when_full = sink.when_full,
    replies = sink.replies == "@pipeline" or sinks[sink.replies],
    dead_letter = { to = sink.forwards and sinks.triage or nil },
    on_failure = sink.hooked and on_failure or nil,
  })
end

local function take(steps)
  for _, step in ipairs(steps) do
    if step.look_up then lookup:get("/" .. step.look_up) end
    if step.emit then weir.emit(step.emit, { after = step.after }) end
    if step.reply then weir.reply(step.reply) end
    if sinks[step.sink] then sinks[step.sink]:send(step.send, { after = step.after }) end
  end
end

---Comes after the outputs, which a failure must undo.
local function conclude(ending)
  if not ending or weir.time.now() >= ending.till then return end
  if ending.how == "drop" then return weir.drop "as told" end
  if ending.how == "reject" then return weir.reject(422, "as told") end
  if ending.how == "retry" then return weir.retry("2s", "as told") end
  error "as told"
end

weir.on("*", function(ev)
  receipts:send { type = "receipt", data = { version = version.number, task = ev.data.name } }
  take(ev.data.steps)
  return conclude(ev.data.ending)
end)

local function callback(join, complete)
  return function(got)
    local names, ending = {}, nil
    for _, part in ipairs(got[1] and got or { got.left or got.right, got.left and got.right }) do
      table.insert(names, part.data.name)
      take(part.data.joined.steps)
      ending = ending or part.data.joined.ending
    end
    receipts:send {
      type = "receipt",
      data = { version = version.number, join = join, parts = names, complete = complete },
    }
    return conclude(ending)
  end
end

local function declare_join(name, join)
  weir.join(name, {
    by = "key",
    within = join.within,
    max_open = join.max_open,
    parts = join.parts,
    collect = join.collect,
    count = join.count,
    complete = callback(name, true),
    expired = join.has_expired and callback(name, false) or nil,
  })
end

for _, name in ipairs { "pair", "bunch" } do -- `pairs` has another order at each run.
  if version.joins[name] then declare_join(name, version.joins[name]) end
end
