-- How requests become events, and outcomes become answers.

local events = require "support.events"
local relay = require "support.relay"
local t = require "support"

-- An event's `act` says what its handler does, after sending it on.
local PIPELINE = [[
  weir.config(%s)
  local out = weir.sink("out", { url = weir.env "OUT", concurrency = 1 })
  weir.on("*", function(ev)
    out:send(ev)
    for i = 1, tonumber(ev.replies) or 0 do weir.reply { type = "reply", id = ev.id .. "." .. i } end
    if ev.act == "throw" then error "thrown" end
    if ev.act == "retry" then return weir.retry(7, "not now") end
    if tonumber(ev.act) then return weir.reject(tonumber(ev.act), "refused") end
  end)
]]

-- Returns the server, and a function that gives the ids delivered since it was last called.
local function start(config)
  local out, seen = t.receiver(), 0
  local server = t.start(PIPELINE:format(config), { env = { OUT = out } })
  return server,
    function()
      server:binary({ id = "last" }):expect(202)
      t.wait_until("the last event", function()
        return #out.events > seen and out.events[#out.events].id == "last"
      end)
      local ids = { unpack(t.pluck(out.events, "id"), seen + 1, #out.events - 1) }
      seen = #out.events
      return ids
    end
end

local function acts(...)
  local list = { ... }
  return t.events(#list, function(i)
    return { act = list[i] }
  end)
end

local server, delivered
setup(function()
  server, delivered = start "{}"
end)
before_each(function()
  delivered()
end)

describe("the mode", function()
  local echo
  setup(function()
    echo = relay()
  end)

  local function typed(kind)
    return { headers = { ["content-type"] = kind } }
  end

  it("comes from Content-Type, whatever its case and parameters", function()
    local batch = echo:batch(t.events(2), typed 'Application/CloudEvents-Batch+JSON; charset="UTF-8"')
    assert.same({ "1", "2" }, t.ids(batch:expect(200):events()))
    local single = echo:structured({ id = "a" }, typed "APPLICATION/cloudevents+json ;v=1; Charset=utf-8")
    assert.equal("a", single:expect(200):event().id)
  end)

  it("is structured even beside ce- headers", function()
    assert.equal("body", echo:structured({ id = "body" }, { headers = { ["ce-id"] = "header" } }):event().id)
  end)

  it("gets 415 for another format or charset", function()
    echo:structured({}, typed "application/cloudevents+avro"):expect(415, events.STRUCTURED)
    echo:batch({}, typed "application/cloudevents-batch+protobuf"):expect(415, events.BATCH)
    echo:structured({}, typed(events.STRUCTURED .. "; charset=utf-16")):expect(415, "utf-8")
    echo:batch({}, typed(events.BATCH .. "; charset=iso-8859-1")):expect(415, "utf-8")
  end)

  it("is named in the answer to a request that is nearly right", function()
    echo:batch(t.events(1), typed(events.STRUCTURED)):expect(400, events.BATCH)
    echo:structured({}, typed(events.BATCH)):expect(400, events.STRUCTURED)
    echo:structured({}, typed "application/json"):expect(400, events.STRUCTURED)
  end)

  it("allows a byte order mark and any white space", function()
    local text = '\r\n{ "specversion"\t: "1.0" ,\n"id":"a","source":"/s","type":"t", "data" : [ 1 ] }\r\n\r\n'
    local expected = { specversion = "1.0", id = "a", source = "/s", type = "t", data = { 1 } }
    assert.same(expected, echo:structured("\239\187\191" .. text):expect(200):event())
    assert.same(expected, echo:batch("\239\187\191 [" .. text .. "]\n"):expect(200):event())
  end)
end)

describe("requests that hold no event", function()
  it("answer probes", function()
    server:get("/healthz"):expect(200)
    server:get("/readyz"):expect(200)
  end)

  it("answer the webhook handshake", function()
    local response = server:request {
      method = "OPTIONS",
      headers = { ["webhook-request-origin"] = "sender.example", ["webhook-request-rate"] = "120" },
    }
    t.contains(response:expect(200).headers.allow, "POST")
    assert.truthy(({ ["*"] = true, ["sender.example"] = true })[response.headers["webhook-allowed-origin"]])
    assert.matches("^[%d*]+$", response.headers["webhook-allowed-rate"])
  end)

  it("get 405 for other methods", function()
    for _, method in ipairs { "GET", "PUT", "DELETE", "PATCH" } do
      local response = server:binary({}, { method = method }):expect(405, "POST")
      t.contains(response.headers.allow, "POST")
    end
    assert.same({}, delivered())
  end)
end)

describe("one event", function()
  it("gets 202 with no body, on any path", function()
    for _, path in ipairs { "/", "/namespace/broker", "/a?b=c" } do
      assert.equal("", server:binary({ id = path }, { path = path }):expect(202).body)
    end
    assert.same({ "/", "/namespace/broker", "/a?b=c" }, delivered())
  end)

  it("gets its own failure status, with the cause as JSON", function()
    local response = server:structured({ act = 422 }):expect(422)
    assert.same({ error = "refused" }, response:json())
    t.contains(response.headers["content-type"], "application/json")
    assert.same({}, delivered())
  end)

  it("gets one reply in its own mode", function()
    for _, mode in ipairs { "binary", "structured" } do
      local replies, reply_mode = server[mode](server, { id = "a", replies = 1 }):expect(200):events()
      assert.same({ { "a.1" }, mode }, { t.ids(replies), reply_mode })
    end
  end)

  it("gets several replies as a batch", function()
    for _, accept in ipairs { false, "*/*", "application/*", "text/html, " .. events.BATCH .. ";q=0.5" } do
      local response = server:binary({ id = "a", replies = 3 }, { headers = { accept = accept } })
      local replies, mode = response:expect(200):events()
      assert.same({ { "a.1", "a.2", "a.3" }, "batch" }, { t.pluck(replies, "id"), mode })
    end
  end)

  it("gets 406, and commits nothing, when Accept rules a batch out", function()
    for _, accept in ipairs { events.STRUCTURED, "*/*, " .. events.BATCH .. ";q=0" } do
      server:binary({ replies = 2 }, { headers = { accept = accept } }):expect(406, "batch")
    end
    assert.same({}, delivered())
  end)
end)

describe("a batch", function()
  it("gets 202 when all succeed, and commits in order", function()
    assert.equal("", server:batch(t.events(12)):expect(202).body)
    assert.same(t.pluck(t.events(12), "id"), delivered())
  end)

  it("may be empty", function()
    server:batch("[]"):expect(202)
    server:batch(" [ ] "):expect(202)
  end)

  it("gets its replies as a batch, in their parents' order, even one alone", function()
    local response = server:batch { { id = "b", replies = 2 }, {}, { id = "a", replies = 1 } }
    assert.same({ "b.1", "b.2", "a.1" }, t.pluck(response:expect(200):events(), "id"))
    assert.equal("batch", select(2, server:batch({ { replies = 1 } }):expect(200):events()))
  end)

  it("gets 207 with a status for each member when some fail", function()
    local response = server:batch {
      { id = "a", source = "/s" },
      { id = "b", source = "/s", type = t.ABSENT },
      { id = "a", source = "/other" },
    }
    assert.same({
      statuses = {
        { index = 0, id = "a", source = "/s", status = 202 },
        { index = 1, id = "b", source = "/s", status = 400, error = "type is missing" },
        { index = 2, id = "a", source = "/other", status = 202 },
      },
    }, response:expect(207):json())
    assert.same({ "a", "a" }, delivered())
  end)

  it("fails a member alone when it is no event at all", function()
    local response = server:batch { "7", "null", "[]", "{}", { id = "a" } }
    assert.same({ 400, 400, 400, 400, 202 }, response:expect(207):statuses())
    assert.is_nil(response:json().statuses[4].id)
  end)

  it("loses nothing of the neighbours of an event that throws after a send", function()
    assert.same({ 202, 500, 202 }, server:batch(acts("ok", "throw", "ok")):expect(207):statuses())
    assert.same({ "1", "3" }, delivered())
  end)

  it("lists replies and retry_after beside the statuses", function()
    local response = server:batch { { id = "a", replies = 2 }, { act = "retry", replies = 1 }, {} }
    assert.same({ 200, 503, 202 }, response:expect(207):statuses())
    assert.equal(7, response:json().statuses[2].retry_after)
    assert.same({ "a.1", "a.2" }, t.pluck(response:json().replies, "id"))
  end)

  it("gets the common status when all fail, and else 503 or 400", function()
    assert.same({ 422, 422 }, server:batch(acts(422, 422)):expect(422):statuses())
    assert.same({ 422, 403 }, server:batch(acts(422, 403)):expect(400):statuses())
    assert.same({ 422, 429 }, server:batch(acts(422, 429)):expect(503):statuses())
    assert.same({ 500, 422 }, server:batch(acts("throw", 422)):expect(503):statuses())
  end)

  it("fails whole, with the byte offset, when it is not JSON", function()
    local good = "[" .. t.json.encode(t.event())
    server:batch(good .. ",?]"):expect(400, tostring(#good + 1))
    for _, body in ipairs { good, good .. ",]", good .. "] x", good .. ',{"data":01}]', "", "7" } do
      assert.is_string(server:batch(body):expect(400):json().error)
    end
    assert.same({}, delivered())
  end)
end)

describe("an atomic batch", function()
  local function check(target, ids_delivered, options)
    assert.same({ 424, 422, 424 }, target:batch(acts("ok", 422, "ok"), options):expect(422):statuses())
    assert.same({ 424, 400 }, target:batch({ {}, { type = t.ABSENT } }, options):expect(400):statuses())
    assert.same({ 500, 424, 422 }, target:batch(acts("throw", "ok", 422), options):expect(503):statuses())
    assert.is_nil(target:batch({ { replies = 1 }, { act = 422 } }, options):json().replies)
    target:batch(t.events(2), options):expect(202)
    assert.same({ "1", "2" }, ids_delivered())
  end

  it("commits all or nothing when the sender prefers", function()
    check(server, delivered, { headers = { prefer = "reply, handling=strict" } })
  end)

  it("commits all or nothing when the pipeline says so", function()
    check(start '{ batches = "atomic" }')
  end)
end)
