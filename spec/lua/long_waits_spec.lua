-- What takes minutes or days, with the default settings, on the virtual clock.

local test = require "weir.test"

local function load(body)
  local source = [[
    local weir = require "weir"
    local out = weir.sink("out", { url = "http://out", replies = true })
    weir.on("test", out)
  ]]
  return test.load { source = source .. (body or "") }
end

local function send_many(p, count)
  local events = {}
  for i = 1, count do
    events[i] = { type = "test" }
  end
  assert.equal(202, p:batch(events).status)
end

describe("by default", function()
  it("an event has 11 attempts, with waits that double from 200ms, and a restart adds none", function()
    local p = load()
    p.sinks.out:respond(500)
    send_many(p, 1)
    for _ = 1, 6 do
      p:advance "40s"
      p:restart()
    end
    local attempts = p.sinks.out.attempts
    assert.same({ 11, 1 }, { #attempts, #p.dead })
    for i = 1, 10 do
      local share = (attempts[i + 1].time - attempts[i].time) / (0.2 * 2 ^ (i - 1))
      assert.is_true(share > 0.49 and share < 1.01)
    end
  end)

  it("an outage of an hour spends no attempt, and its backlog is out within 5 s of its end", function()
    local p = load()
    p.sinks.out:respond { error = "connection refused" }
    send_many(p, 100)
    p:advance "1h"
    assert.is_true(#p.sinks.out.requests < 100 + 3600 / 5 + 10)
    p.sinks.out:respond(202)
    p:advance "5s"
    assert.same({ 100, 0 }, { #p.sinks.out.events, #p.dead })
  end)

  it("an event expires after 72 hours, which a replay starts afresh", function()
    local p = load()
    p.sinks.out:respond { status = 503, headers = { ["retry-after"] = 300 } }
    send_many(p, 1)
    for _ = 1, 2 do
      p:advance "71h"
      p:restart()
      p:advance "59m"
      assert.equal(0, #p.dead)
      p:advance "2m"
      assert.equal("503", tostring(p.dead[1].knativeerrorcode))
      assert.equal(1, p:replay())
    end
  end)

  it("an emit whose handler keeps failing has 11 attempts too, and leaves no output", function()
    local p = load [[
      weir.on("start", function() weir.emit { type = "fails" } end)
      weir.on("fails", function(ev)
        out:send(ev)
        weir.count "runs"
        error "not today"
      end)
    ]]
    p:send { type = "start" }
    p:advance "1h"
    assert.same({ 1, "@pipeline", 0 }, { #p.dead, p.dead[1].weirsink, #p.sinks.out.requests })
    assert.matches("runs%S* 11\n", p:metrics())
  end)
end)

describe("the time to expiry", function()
  it("starts at the end of a delay", function()
    local p = load [[ weir.on("remind", function(ev) out:send(ev, { after = "7d" }) end) ]]
    local began = p:now()
    p:send { type = "remind" }
    p:advance "6d"
    p:restart()
    p:advance "2d"
    assert.same({ 7 * 86400, 0 }, { p.sinks.out.attempts[1].time - began, #p.dead })
  end)

  it("stands still while the sink is not in the pipeline", function()
    local p = load()
    p.sinks.out:respond { 500, 202 }
    send_many(p, 1)
    assert(p:reload { source = "-- Nothing." })
    p:advance "10d"
    assert(p:reload { source = 'require("weir").sink("out", { url = "http://out" })' })
    p:advance "1s"
    assert.same({ 1, 0 }, { #p.sinks.out.events, #p.dead })
  end)
end)

describe("a dedupe mark", function()
  it("lasts for its window from the commit, which a repeat does not renew", function()
    local p = load 'weir.config { dedupe = "24h" }'
    local function outcome_after(wait)
      p:advance(wait)
      return p:send({ id = "a", type = "test" }).statuses[1].outcome
    end
    assert.equal("accepted", outcome_after "1s")
    assert.equal("duplicate", outcome_after "1439m")
    assert.equal("accepted", outcome_after "2m")
  end)

  it("does not apply to a sink's replies", function()
    local p =
      load 'weir.config { dedupe = "24h" }; weir.on("done", weir.sink("done", { url = "http://done" }))'
    p.sinks.out:respond { reply = { id = "same", type = "done" } }
    send_many(p, 2)
    assert.equal(2, #p.sinks.done.events)
  end)
end)
