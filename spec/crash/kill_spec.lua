-- kill -9 under load, with receivers that fail: afterwards the books must balance.

local driver = require "crash.driver"
local flaky = require "crash.flaky"
local t = require "support"

-- An order is split over a sink with batches, a sink without, a delay, and a second trip through the pipeline.
local PIPELINE = [[
  weir.config { dedupe = weir.env("DEDUPE", "") ~= "" and "1h" or nil }
  local retry = { base = "2ms", cap = "20ms" }
  local lines = weir.sink("lines", { url = weir.env "LINES", retry = retry, batch = { count = 16 } })
  local orders = weir.sink("orders", { url = weir.env "ORDERS", retry = retry })

  weir.on("order", function(ev)
    for i = 1, ev.data.lines do
      local line = ev:child { type = "line", subject = ev.id .. " line " .. i, data = { line = i, note = ev.data.note } }
      lines:send(line, { after = i == 3 and "30ms" or nil })
    end
    weir.emit(ev:child { type = "invoice", subject = ev.id .. " invoice", data = ev.data })
    if ev.data.faulty then return weir.reject(422, "a faulty order") end
  end)
  weir.on("invoice", orders)
]]

local function make_order(n, random)
  local note = tostring(n):rep(random(20) == 1 and 2000 or 10)
  return { id = "o" .. n, type = "order", data = { lines = random(7), note = note, faulty = n % 29 == 0 } }
end

local function outputs_of(order)
  if order.data.faulty then return {} end
  local outputs = { [order.id .. " invoice"] = order.data }
  for i = 1, order.data.lines do
    outputs[order.id .. " line " .. i] = { line = i, note = order.data.note }
  end
  return outputs
end

local function is_poison(event)
  return event.data.line == 7 or event.data.lines == 1
end

-- Returns the run, every output that was taken or is dead, and how many weir says that it has settled.
local function crash(lives, server_options, options)
  local lines, orders = flaky(1, is_poison), flaky(2, is_poison)
  server_options.env.LINES, server_options.env.ORDERS = lines, orders
  local run = driver.new(t.server(PIPELINE, server_options), make_order, options)
  run:crash(lives)
  local sinks = run:finish().sinks

  local found, dead = {}, t.pluck(run.server:dead_letters(), "event")
  for _, events in ipairs { lines.taken, orders.taken, dead } do
    for _, event in ipairs(events) do
      found[event.subject] = event.data
    end
  end
  return run, found, sinks.lines.delivered + sinks.orders.delivered + #dead
end

describe("after many kills", function()
  for _, workers in ipairs { 1, 4 } do
    it(("with %d workers each acknowledged split is whole, and settled once"):format(workers), function()
      local run, found, settled = crash(14, { env = {}, flags = { workers = workers } })
      assert.equal(run:check(outputs_of, found), settled)
      assert.is_true(run.interrupted > 0 and #run.server:dead_letters() > 0)
    end)
  end

  it("a sender that repeats whatever got no answer adds nothing twice, with dedupe", function()
    local run, found, settled = crash(12, { env = { DEDUPE = "on" } }, { resend = true })
    assert.equal(run:check(outputs_of, found), settled)
  end)

  it("the same books show what the memory queue loses", function()
    local run, found = crash(4, { env = {}, flags = { queue = "memory" } })
    local balanced, problem = pcall(run.check, run, outputs_of, found)
    assert.is_false(balanced)
    assert.matches("is lost", problem)
  end)
end)
