-- Many runaways at once, and a Lua state that stays full. One worker, so that all work shares a loop and a state.

local t = require "support"

local RUNAWAYS = 200

describe("probes, other connections and deliveries go on beside runaways", function()
  local PIPELINE = [[
    weir.config { limits = { cpu = "20ms" } }
    local progress = weir.store "progress"
    local function spin()
      progress:incr "begun"
      while true do end
    end
    local service = weir.service("service", { url = weir.env "OTHER", concurrency = 1000, timeout = "1m" })
    local narrow = weir.service("narrow", { url = weir.env "OTHER", concurrency = 1, timeout = "50ms" })
    local function sink(name, options)
      options.url = weir.env "OTHER"
      weir.on(name, weir.sink(name, options))
    end

    weir.on("good", weir.sink("out", { url = weir.env "OUT" }))
    weir.on("progress", function() weir.reply { type = "progress", data = { progress:get("begun", 0) } } end)
    weir.on("spin", spin)
    weir.on("emit", function() weir.emit { type = "spin" } end)
    weir.on("answered", function() service:get "/" spin() end)
    weir.on("timed.out", function() narrow:get "/" spin() end)
    sink("encode", { encode = spin })
    sink("decode", { decode = spin, concurrency = 1000 })
    sink("failure", { on_failure = spin, concurrency = 1000 })
    sink("batch.failure", { on_failure = spin, batch = { count = 200, wait = "1m" } })
  ]]

  local out, other, server
  before_each(function()
    out, other = t.receiver(), t.receiver { hang = true }
    server = t.start(PIPELINE, { env = { OUT = out, OTHER = other }, flags = { workers = 1 } })
  end)

  local function begun()
    return server:binary({ type = "progress" }):event().data[1]
  end

  local function assert_others_go_on()
    t.wait_until("the first runaway", function()
      return begun() > 0
    end)
    server:get("/healthz"):expect(200)
    server:binary({ type = "good" }):expect(202)
    out:wait_for(1)
    assert.is_true(begun() < RUNAWAYS, "the others had to wait for every runaway")
    server:kill()
  end

  -- The requests to wait for, and their answer. They all get it while weir is held, so that it finds them at once.
  -- stylua: ignore
  for _, case in ipairs {
    { "in one batch", "spin" },
    { "that were emitted", "emit" },
    { "whose look-ups are answered together", "answered", RUNAWAYS, 200 },
    { "whose look-ups time out together", "timed.out" },
    { "in encode", "encode" },
    { "in decode", "decode", RUNAWAYS, 200 },
    { "in on_failure", "failure", RUNAWAYS, 500 },
    { "in on_failure, for one batch", "batch.failure", 1, 500 },
  } do
    it(case[1], function()
      server:connect():send(t.batch(t.events(RUNAWAYS, { type = case[2] })))
      if case[3] then
        other:wait_for(case[3], "requests")
        server:signal "sigstop"
        other:release(case[4])
        server:signal "sigcont"
      end
      assert_others_go_on()
    end)
  end

  it("that are pipelined on one connection", function()
    local connection = server:connect()
    for _ = 1, RUNAWAYS do
      connection:send(t.binary { type = "spin" })
    end
    assert_others_go_on()
  end)
end)

describe("work that had to wait for its turn", function()
  local PIPELINE = [[
    local function work()
      local began = weir.time.now()
      while weir.time.now() < began + 0.01 do end
    end
    local service = weir.service("service", { url = weir.env "OUT" })
    weir.on("get", function(ev)
      local res = coroutine.wrap(service.get)(service, "/" .. ev.id)
      work()
      weir.reply { type = "path", subject = res.body }
    end)
    weir.on("send", weir.sink("out", {
      url = weir.env "OUT",
      batch = { count = 20, wait = "1m" },
      dead_letter = { to = weir.sink("triage", { url = weir.env "TRIAGE" }) },
      on_failure = function(ev, fail)
        work()
        return weir.dead { seen = table.concat({ ev.id, fail.headers.reason, fail.body, fail.error }, ", ") }
      end,
    }))
  ]]

  local out, triage, server
  before_each(function()
    out, triage =
      t.receiver { status = 500, headers = { reason = "stock" }, body = "none left" }, t.receiver()
    server = t.start(PIPELINE, { env = { OUT = out, TRIAGE = triage }, flags = { drain = "0s" } })
  end)

  it("gets its own look-up's response", function()
    out:respond(function(request)
      return { body = request.path }
    end)
    local replies = server:batch(t.events(20, { type = "get" })):expect(200):events()
    for i = 1, 20 do
      assert.equal("/" .. i, replies[i].subject)
    end
  end)

  it("shows on_failure each event once, with the whole response", function()
    server:batch(t.events(20, { type = "send" })):expect(202)
    for _, letter in ipairs(triage:wait_for(20)) do
      assert.equal(
        letter.id .. ", stock, none left, the receiver answered 500 Internal Server Error",
        letter.seen
      )
    end
    assert.same(t.pluck(t.events(20), "id"), t.ids(triage.events))
    assert.equal(1, #out.requests)
  end)

  it("is not lost in a stop", function()
    server:restart { flags = { queue = "disk" } }
    server:batch(t.events(20, { type = "send" })):expect(202)
    server:wait_for_log "dead%-lettered"
    server:stop()
    out:respond(202)
    server:write((PIPELINE:gsub('"1m"', '"1ms"')))
    server:start()
    t.wait_until("every event, delivered or dead", function()
      local seen, count = {}, 0
      for _, list in ipairs { out.accepted, triage.accepted } do
        for _, event in ipairs(list) do
          if not seen[event.id] then count = count + 1 end
          seen[event.id] = true
        end
      end
      return count == 20
    end)
  end)
end)

describe("a state that stays full", function()
  local PIPELINE = [[
    weir.config { limits = { memory = "4MB", cpu = "20s" } }
    local totals, served, kept = weir.store "totals", 0, nil
    local function leak()
      while true do kept = { kept, ("x"):rep(1000) .. weir.uuid() } end
    end
    local service = weir.service("service", { url = weir.env "OUT" })
    weir.on("leak", leak)
    weir.on("waste", function() local _ = ("x"):rep(2 ^ 30) end)
    weir.on("large", function(ev) ev.data = ("x"):rep(2 ^ 18) weir.reply(ev) end)
    weir.on("wait", function() service:get "/" local _ = ("x"):rep(2 ^ 18) end)
    weir.on("good", function()
      local _ = ("x"):rep(2 ^ 18) .. weir.uuid()
      served = served + 1
      weir.reply { type = "served", data = { here = served, total = totals:incr "total" } }
    end)
    weir.on("send", weir.sink("out", { url = weir.env "OUT", retry = { base = "1ms" }, on_failure = leak }))
  ]]

  local out, server
  before_each(function()
    out = t.receiver()
    server = t.start(PIPELINE, { env = { OUT = out }, flags = { workers = 1 } })
    server:binary({ type = "good" }):expect(200)
  end)

  local function served()
    return server:binary({ type = "good" }):expect(200):event().data
  end

  local function statuses_of(types)
    return server
      :batch(t.events(#types, function(i)
        return { type = types[i] }
      end))
      :statuses()
  end

  it("is replaced: locals start afresh, and stores go on", function()
    server:binary({ type = "leak" }):expect(500)
    assert.same({ here = 1, total = 2 }, served())
    server:wait_for_log "the Lua state stayed full"
  end)

  it("is replaced by the version that is serving, whatever the file holds now", function()
    server:write "this is not Lua"
    server:binary({ type = "leak" }):expect(500)
    assert.same({ here = 1, total = 2 }, served())
  end)

  it("is replaced in the middle of a batch, whose other members succeed", function()
    assert.same({ 200, 500, 200, 200 }, statuses_of { "good", "leak", "good", "good" })
    assert.same({ here = 3, total = 5 }, served())
  end)

  it("a second time in one batch gives the remaining members 503", function()
    assert.same({ 500, 200, 500, 503, 503 }, statuses_of { "leak", "good", "leak", "good", "leak" })
    assert.same({ here = 1, total = 3 }, served())
  end)

  it("is replaced when a sink's hook has filled it", function()
    out:respond { 500, 202 }
    server:binary({ type = "send" }):expect(202)
    server:wait_for_log "the Lua state stayed full"
    assert.same({ here = 1, total = 2 }, served())
  end)

  it("gives 503 to an event that was waiting in it", function()
    out:respond { hang = true }
    local waiting = server:connect():send(t.binary { type = "wait" })
    out:wait_for(1, "requests")
    server:binary({ type = "leak" }):expect(500)
    out:release()
    assert.is_string(waiting:response():expect(503).headers["retry-after"])
    assert.same({ here = 1, total = 2 }, served())
  end)

  it("is told from one whose memory came back", function()
    server:binary({ type = "waste" }):expect(500)
    assert.same({ here = 2, total = 2 }, served())
  end)

  it("is told from one that a batch's outputs had filled", function()
    local statuses = server:batch(t.events(30, { type = "large" })):expect(207):statuses()
    assert.same({ 200, 503 }, { statuses[1], statuses[30] })
    assert.same({ here = 2, total = 2 }, served())
  end)
end)
