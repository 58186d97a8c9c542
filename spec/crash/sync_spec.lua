-- Syncs that are slow or fail. failing_sync.c makes them so.

local t = require "support"

local PIPELINE = [[
  weir.config { dedupe = "1h" }
  weir.on("stored", weir.sink("out", { url = weir.env "OUT", retry = { base = "5ms", cap = "20ms" } }))
  weir.on("ordered", weir.sink("ordered", { url = weir.env "OUT", order_by = "source" }))
  local blobs = weir.blobs("b", { dir = "blobs", url = "http://gw.test/blobs" })
  weir.on("large", weir.sink("large", { url = weir.env "OUT", claim_check = { store = blobs, over = 10 } }))
  weir.on("echo", function(ev) weir.reply(ev) end)
]]

describe("a sync", function()
  local server, out
  before_each(function()
    local library = t.build .. "/spec/crash/libfailing_sync.so"
    assert(t.files.exists(library), "build the target failing_sync first")
    out = t.receiver()
    local env = { OUT = out, LD_PRELOAD = library, ASAN_OPTIONS = "verify_asan_link_order=0" }
    server = t.start(PIPELINE, { env = env, flags = { queue = "disk" } })
  end)

  -- Returns a function that takes the order back.
  local function order(name)
    local path = t.files.write(server.dir .. "/" .. name, "")
    return function()
      assert(os.remove(path))
    end
  end

  local function send(id)
    return server:binary { id = id, type = "stored" }
  end

  local function send_until_accepted(id)
    t.wait_until("storage to work again", function()
      return send(id).status == 202 or t.sleep(0.02)
    end)
  end

  it("comes before the answer and the delivery, and holds up no request that stores nothing", function()
    local resume = order "hold-syncs"
    local connection = server:connect():send(t.binary { id = "a", type = "stored" })
    t.wait_until("a sync", function()
      return t.files.exists(server.dir .. "/sync-waits")
    end)
    server:get("/healthz"):expect(200)
    server:binary({ type = "echo" }):expect(200)
    t.sleep(0.2)
    assert.same({ 0, 0 }, { #connection.responses, #out.events })
    resume()
    connection:response():expect(202)
    assert.equal("a", out:wait_for(1)[1].id)
  end)

  it("comes between two deliveries of one key", function()
    out:respond { { hang = true }, 202 }
    server:batch(t.events(2, { type = "ordered" })):expect(202)
    out:wait_for(1)
    local resume = order "hold-syncs"
    out:release(202)
    t.wait_until("a sync", function()
      return t.files.exists(server.dir .. "/sync-waits")
    end)
    t.sleep(0.1)
    assert.equal(1, #out.events)
    resume()
    assert.same({ "1", "2" }, t.pluck(out:wait_for(2), "id"))
  end)

  it("of a blob comes before its event's commit, and holds up no other request", function()
    local large = t.binary { type = "large", data = ("x"):rep(100) }
    server:request(large):expect(202)
    server:drain()
    local resume = order "hold-syncs"
    local connection = server:connect():send(large)
    t.wait_until("an unfinished blob", function()
      return table.concat(t.files.list(server.data_dir .. "/blobs"), " "):find "%.part"
    end)
    server:binary({ type = "echo" }):expect(200)
    local repair = order "fail-syncs"
    resume()
    connection:response():expect(503)
    server:wait_for_log "cannot write a blob"
    repair()
    send_until_accepted "a"
    server:drain()
    assert.same({ "large", "stored" }, t.pluck(out.events, "type"))
    assert.equal(1, #t.files.list(server.data_dir .. "/blobs"))
  end)

  it("that fails never gives 2xx, in any mode, nor to a repeat of its event", function()
    local repair = order "fail-syncs"
    send("a"):expect(503, "storage")
    send("a"):expect(503)
    assert.same({ 503, 503, 503 }, server:batch(t.events(3, { type = "stored" })):expect(503):statuses())
    local mixed = server:batch { { type = "stored" }, { type = "echo" } }
    assert.same({ 503, 200 }, mixed:expect(207):statuses())
    server:get("/readyz"):expect(503)
    server:get("/healthz"):expect(200)
    server:wait_for_log "cannot sync [^\n]*queue%.db"

    repair()
    server:wait_for_log "storage works again"
    server:get("/readyz"):expect(200)
    send("a"):expect(202)
    server:drain()
    assert.same({ "a" }, t.ids(out.events))
  end)

  it("that fails once is not made good by trying it again", function()
    send("first"):expect(202)
    server:drain()
    server:wait_for_save()
    order "fail-a-sync"
    send("second"):expect(503)
    out:stop()
    send_until_accepted "third"
    server:kill()
    out:start()
    server:start():drain()
    assert.same({ "first", "third" }, t.ids(out.events))
  end)

  it("that fails does not stop deliveries, and loses none of the backlog", function()
    out:respond { hang = true }
    server:batch(t.events(100, { type = "stored" })):expect(202)
    out:wait_for(32)
    local repair = order "fail-syncs"
    out:respond(202)
    out:release(500)
    out:wait_for(68, "accepted")
    repair()
    server:wait_for_counts("out", { backlog = 0, delivered = 100, dead = 0 })
    assert.same(t.ids(t.events(100)), t.ids(out.accepted))
  end)
end)
