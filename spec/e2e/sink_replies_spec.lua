-- Events that a receiver answers with, and the limits that end a loop.

local t = require "support"

local PIPELINE = [[
  weir.config { limits = { %s } }
  local results = weir.sink("results", { url = weir.env "RESULTS" })
  local worker = weir.sink("worker", { url = weir.env "WORKER", %s })
  weir.on("job", worker)
  weir.on("done", function(ev)
    ev.routed = ev.request_path
    results:send(ev)
  end)
  weir.on("again", function(ev) weir.emit(ev:child { type = "again" }) end)
]]

local server, worker, results

local function start(options, script, limits)
  worker, results = t.receiver(script), t.receiver()
  server = t.start(PIPELINE:format(limits or "", options), { env = { WORKER = worker, RESULTS = results } })
end

-- The answer that carries what `t.binary`, `t.structured` or `t.batch` made.
local function reply(message)
  return { status = 200, headers = message.headers, body = message.body }
end

describe("a sink's reply", function()
  it("is routed under the original's path, in every mode, and inherits its correlationid", function()
    start("replies = true, concurrency = 1", {
      reply(t.binary { id = "1", type = "done", data = { n = 1 } }),
      reply(t.structured { id = "2", type = "done" }),
      reply(t.batch { { id = "3", type = "done" }, { id = "4", type = "done" } }),
    })
    server:batch(t.events(3, { type = "job", correlationid = "c" }), { path = "/shop" }):expect(202)
    assert.same({ "1", "2", "3", "4" }, t.ids(results:wait_for(4)))
    for _, event in ipairs(results.events) do
      assert.same({ "/shop", "c" }, { event.routed, event.correlationid })
    end
    assert.equal("reply", worker.requests[1].headers.prefer)
  end)

  it("may be routed under another path", function()
    start('replies = "/back"', reply(t.binary { type = "done" }))
    server:binary({ type = "job" }):expect(202)
    assert.equal("/back", results:wait_for(1)[1].routed)
  end)

  it("may go straight on to another sink, and is safe once the original is settled", function()
    start("replies = results", reply(t.binary { id = "r", type = "done", data = t.raw "[1.10]" }))
    results:respond { hang = true }
    server:binary({ type = "job" }):expect(202)
    results:wait_for(1)
    server:kill()
    results:respond(202)
    server:start():drain()
    assert.same({ "[1.10]", "[1.10]" }, t.pluck(results.requests, "body"))
    assert.is_nil(results.events[2].routed)
    assert.equal(1, #worker.requests)
  end)

  it("that lacks `source` is one dead letter, and the original is not sent again", function()
    start("replies = true", reply(t.structured { type = "done", source = t.ABSENT }))
    server:binary({ type = "job" }):expect(202)
    server:wait_for_counts("worker", { backlog = 0, delivered = 1, dead = 0 })
    local letters = server:dead_letters()
    assert.same({ 1, "@pipeline", 1 }, { #letters, letters[1].sink, #worker.requests })
    t.contains(require "support.base64"(letters[1].event.knativeerrordata), "source")
  end)

  it("over limits.body makes a dead letter of the original", function()
    start("replies = true", reply(t.binary { type = "done", data = ("x"):rep(20000) }), 'body = "10KB"')
    server:binary({ id = "a", type = "job" }):expect(202)
    server:wait_for_counts("worker", { backlog = 0, dead = 1 })
    assert.same({ "a", 0 }, { server:dead_letters()[1].event.id, #results.events })
  end)

  it("from another weir, to a batch that partly fails, is matched with its cause", function()
    local other = t.start [[
      weir.on("*", function(ev)
        if ev.id == "2" then return weir.reject(422, "no") end
        weir.reply { type = "done", id = ev.id }
      end)
    ]]
    start "replies = true, batch = true"
    server:restart { env = { WORKER = other } }
    local function fields(i)
      return { type = "job", correlationid = "c" .. i }
    end
    server:batch(t.events(3, fields)):expect(202)
    server:wait_for_counts("worker", { backlog = 0, delivered = 2, dead = 1 })
    assert.same({ "1", "3" }, t.ids(results:wait_for(2)))
    for _, event in ipairs(results.events) do
      assert.equal("c" .. event.id, event.correlationid)
    end
  end)
end)

describe("a loop", function()
  it("in which a receiver answers every event with two more ends at limits.descendants", function()
    start("replies = true", reply(t.batch(t.events(2, { type = "job" }))), "descendants = 500")
    server:binary({ type = "job" }):expect(202)
    server:drain()
    assert.same({ 501, 502 }, { #worker.requests, #server:dead_letters("--status", "508") })
  end)

  it("of replies ends at limits.hops, which a restart does not reset", function()
    local answer = reply(t.binary { type = "job" })
    start("replies = true", { answer, answer, answer, { hang = true }, answer }, "hops = 6")
    server:binary({ type = "job" }):expect(202)
    worker:wait_for(4)
    server:kill()
    server:start():drain()
    assert.same({ 7 + 1, 1 }, { #worker.requests, #server:dead_letters("--status", "508") })
  end)

  it("of emits ends after 255 hops", function()
    start ""
    server:binary({ type = "again" }):expect(202)
    server:wait_for_counts("@pipeline", { backlog = 0, delivered = 255, dead = 1 })
    server:wait_for_log "hops"
  end)
end)
