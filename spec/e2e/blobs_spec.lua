-- The claim check in the real program: directory stores, and other parties'. s3_spec.lua has the third kind.

local t = require "support"

local PAYLOAD = ("\0\255 payload "):rep(20000)

local function large(fields)
  fields = fields or {}
  fields.datacontenttype, fields.data = "application/octet-stream", PAYLOAD
  return fields
end

describe("a directory store", function()
  local PIPELINE = [[
    weir.config { auth = { bearer = "senders" } }
    local blobs = weir.blobs("large", {
      dir = "blobs", url = "http://gw.test/blobs/large", token = "readers", ttl = weir.env("TTL", "1h"),
    })
    local out = weir.sink("out", { url = weir.env "OUT", claim_check = { store = blobs, over = "64KB" } })
    weir.on("test", out)
    weir.on("later", function(ev) out:send(ev, { after = "1h" }) end)
    weir.on("throw", function(ev) out:send(ev) error "half way" end)
    weir.join("waiting", { by = "id", within = "1h", collect = "part", complete = function() end })
    weir.before("part", function(ev) assert(blobs:offload(ev)) end)
    weir.on("load", function(ev)
      local ok, err = blobs:load(ev)
      if not ok then return weir.reject(422, err) end
      weir.reply(ev)
    end)
  ]]

  local server, out
  local function start(ttl)
    out = t.receiver()
    server = t.start(PIPELINE, { env = { OUT = out, TTL = ttl } })
  end

  local function send(fields)
    return server:binary(fields, { headers = { authorization = "Bearer senders" } })
  end

  local function offloaded()
    send(large()):expect(202)
    return out:wait_for(1)[1]
  end

  local function fetch(reference, token)
    local headers = { authorization = token ~= false and "Bearer " .. (token or "readers") or nil }
    return server:get(reference:match "^http://gw%.test(/.*)", headers)
  end

  local function stored()
    local folder = server.data_dir .. "/blobs"
    return t.files.exists(folder) and t.files.list(folder) or {}
  end

  it("serves what was offloaded, after kill -9 too, and keeps it out of the queue", function()
    start()
    local event = offloaded()
    assert.is_nil(event.data)
    assert.equal(t.run({ "sha256sum", stored()[1] }).stdout:match "%x+", event.datasha256)
    server:kill()
    for _, path in ipairs(t.files.list(server.data_dir)) do
      if path ~= stored()[1] then t.lacks(t.files.read(path), " payload ") end
    end
    server:start()
    assert.is_true(fetch(event.dataref):expect(200).body == PAYLOAD)
  end)

  it("asks for its own token, and serves nothing but its blobs", function()
    start()
    local reference = offloaded().dataref
    for _, token in ipairs { false, "senders", "reader" } do
      fetch(reference, token):expect(401)
    end
    fetch(reference:sub(1, -2) .. (reference:sub(-1) == "0" and "1" or "0")):expect(404)
    for _, rest in ipairs { "", "/", "/../queue.db", "/%2e%2e/queue.db", "/..%2fqueue.db" } do
      assert.is_true(fetch("http://gw.test/blobs/large" .. rest).status >= 400, rest)
    end
    local head =
      { method = "HEAD", path = reference:match "/blobs/.*", headers = { authorization = "Bearer readers" } }
    assert.equal(tostring(#PAYLOAD), server:request(head):expect(200).headers["content-length"])
  end)

  it("loads its own blob, until one byte of it is altered", function()
    start()
    local event = offloaded()
    local ask = { type = "load", dataref = event.dataref, datasha256 = event.datasha256 }
    assert.is_true(send(ask):expect(200).body == PAYLOAD)
    t.files.write(stored()[1], PAYLOAD:sub(1, -2) .. "!")
    send(ask):expect(422, "does not match the event's datasha256")
  end)

  it("gets no blob from a script that throws", function()
    start()
    send(large { type = "throw" }):expect(500)
    assert.same({}, stored())
  end)

  it("that cannot be written gives 503 and queues nothing, while small events pass", function()
    start()
    local obstacle = t.files.write(server.data_dir .. "/blobs", "")
    send(large { id = "refused" }):expect(503)
    send({ id = "small" }):expect(202)
    os.remove(obstacle)
    send(large { id = "stored" }):expect(202)
    server:drain()
    assert.same({ "small", "stored" }, t.ids(out.events))
  end)

  it(
    "removes a blob after its ttl, but not while a queued event, a part or a dead letter names it",
    function()
      start "1s"
      local function wait_for_blobs(count)
        t.wait_until(count .. " blobs", function()
          return #stored() <= count or t.sleep(0.05)
        end)
        assert.equal(count, #stored())
      end
      out:respond { 400, 202 }
      send(large()):expect(202)
      server:wait_for_counts("out", { dead = 1 })
      send(large { type = "later" }):expect(202)
      send(large { type = "part" }):expect(202)
      server:restart()
      send(large()):expect(202)
      local dead, delivered = out:wait_for(2)[1], out.events[2]
      wait_for_blobs(3)
      fetch(delivered.dataref):expect(404)
      fetch(dead.dataref):expect(200)

      local replayed = t.now()
      assert.equal(0, server:cli("dlq", "replay", "--all").code)
      wait_for_blobs(2)
      assert.is_true(t.now() - replayed >= 1)
      fetch(dead.dataref):expect(404)
    end
  )
end)

describe("another party's store", function()
  local PIPELINE = [[
    weir.config { limits = { body = "1KB" } }
    local theirs = weir.blobs("theirs", { url = weir.env "STORE" .. "/files", headers = { ["x-key"] = "k" } })
    weir.on("*", function(ev)
      local ok, err, retryable = theirs:load(ev)
      if not ok then return retryable and weir.retry(1, err) or weir.reject(422, err) end
      weir.reply(ev)
    end)
  ]]

  local server, store, other
  before_each(function()
    store, other = t.receiver { status = 200, body = "hello" }, t.receiver(200)
    server = t.start(PIPELINE, { env = { STORE = store } })
  end)

  local function load(dataref)
    return server:binary { dataref = dataref, datacontenttype = "text/plain" }
  end

  it("is read with its headers, and the reference's query", function()
    assert.equal("hello", load(store.url .. "/files/b?v=1"):expect(200).body)
    assert.same({ "/files/b?v=1", "k" }, { store.requests[1].path, store.requests[1].headers["x-key"] })
  end)

  it("is not asked, nor is anyone else, for a reference outside its URL", function()
    for _, reference in ipairs {
      other.url .. "/files/a",
      store.url .. "/private/a",
      store.url .. "/files/../private",
      store.url .. "/files/%2e%2e/private",
      store.url .. "/files/%2E./private",
      store.url .. "/files/..%2fprivate",
      store.url .. "/files/..\\private",
      store.url .. "/files-private/a",
      store.url .. "@127.0.0.1:" .. other.port .. "/files/a",
      "http://user@127.0.0.1:" .. store.port .. "/files/a",
      "https://127.0.0.1:" .. store.port .. "/files/a",
      "/files/a",
    } do
      assert.equal(422, load(reference).status, reference)
    end
    assert.same({ 0, 0 }, { store.connections, other.connections })
  end)

  it("has its failures told apart, and its redirects ignored", function()
    local reference = store.url .. "/files/a"
    store:respond { status = 302, headers = { location = other.url } }
    load(reference):expect(422, "redirects are not followed")
    store:respond(404)
    load(reference):expect(422, "404")
    store:respond { status = 200, body = ("x"):rep(1025) }
    load(reference):expect(422, "larger than 1KB")
    store:respond(500)
    load(reference):expect(503)
    store:stop()
    load(reference):expect(503)
    assert.equal(0, other.connections)
  end)
end)
