-- Where exactly each limit of weir.config lies, and that very large work below the limits comes out right.
-- What a refusal costs is measured by `bench/run limits`, and how work grows by `bench/run growth`.

local numbered = require "support.numbered"
local relay = require "support.relay"
local t = require "support"

local KB, MB = 1024, 1024 * 1024
local HEAD =
  "POST / HTTP/1.1\r\nhost: x\r\nce-specversion: 1.0\r\nce-id: a\r\nce-source: /s\r\nce-type: t\r\n"
local CHUNKED = HEAD .. "transfer-encoding: chunked\r\n\r\n"

-- Sanitizers make scripts slow.
local PATIENT = 'weir.config { limits = { cpu = "30s", wall = "60s", %s } } '

local function nested(levels)
  return ("["):rep(levels) .. ("]"):rep(levels)
end

local function gzipped(text)
  local body = t.run({ t.need_program "gzip" }, { stdin = text }).stdout
  return t.binary({ data = body }, { headers = { ["content-encoding"] = "gzip" } })
end

describe("by default", function()
  local server
  setup(function()
    server = t.start(PATIENT:format "" .. [[
      local out = weir.sink("out", { url = "http://127.0.0.1:1" })
      weir.on("read", function(ev) ev:get "[1]" end)
      weir.on("send", function(ev)
        for _ = 1, ev.n do out:send(ev) end
        return weir.reject(422, "all were staged")
      end)
      weir.otherwise(function() end)
    ]])
  end)

  it("a body may be 16 MB", function()
    server:binary({ data = ("x"):rep(16 * MB) }):expect(202)
    server:request(HEAD .. "content-length: " .. 16 * MB + 1 .. "\r\n\r\n"):expect(413, "16MB")
  end)

  it("the head of a request may be 64 KB, with its first line and its empty one", function()
    local function head_of(size)
      return HEAD .. "a: " .. ("x"):rep(size - #HEAD - #"a: \r\n\r\n") .. "\r\n\r\n"
    end
    server:request(head_of(64 * KB)):expect(202)
    server:request(head_of(64 * KB + 1)):expect(431, "64KB")
  end)

  it("a batch may have 10,000 members, valid or not", function()
    server:batch(t.events(10000)):expect(202)
    server:batch("[" .. ("0,"):rep(10000) .. "0]"):expect(413, "10000")
    server:batch("[" .. ("{},"):rep(1e6) .. "{}]"):expect(413, "10000")
  end)

  it("a body may be nested 256 deep, with its envelope", function()
    server:structured({ data = t.raw(nested(255)) }):expect(202)
    server:structured({ data = t.raw(nested(256)) }):expect(400, "256")
    server:batch({ { data = t.raw(nested(254)) } }):expect(202)
    server:batch({ { data = t.raw(nested(255)) } }):expect(400, "256")
  end)

  it("data in binary mode that is nested deeper fails only when it is read", function()
    server:binary({ type = "read", data = t.raw(nested(256)) }):expect(202)
    server:binary({ type = "read", data = t.raw(nested(257)) }):expect(400, "256")
    server:binary({ data = t.raw(nested(257)) }):expect(202)
  end)

  it("an event may have 100,000 outputs", function()
    server:structured({ type = "send", n = 100000 }):expect(422, "all were staged")
    server:structured({ type = "send", n = 100001 }):expect(500)
    server:wait_for_log "budget of 100000 outputs"
  end)
end)

describe("a request cannot go round a limit", function()
  local server
  setup(function()
    server = relay '{ limits = { body = "4KB", headers = "2KB" } }'
  end)

  it("by gzip, in one stream or in many", function()
    assert.equal(4 * KB, #server:request(gzipped(("x"):rep(4 * KB))):expect(200).body)
    server:request(gzipped(("x"):rep(4 * KB + 1))):expect(413, "4KB")
    local streams = gzipped(("x"):rep(100))
    streams.body = streams.body:rep(41)
    server:request(streams):expect(413, "4KB")
  end)

  it("by chunks of one byte", function()
    local function chunks(count)
      return CHUNKED .. ("1\r\nx\r\n"):rep(count) .. "0\r\n\r\n"
    end
    assert.equal(4 * KB, #server:request(chunks(4 * KB)):expect(200).body)
    server:request(chunks(4 * KB + 1)):expect(413, "4KB")
  end)

  for name, bytes in pairs {
    ["an endless path"] = "POST /" .. ("x"):rep(MB),
    ["an endless header name"] = HEAD .. ("x"):rep(MB),
    ["endless white space before a value"] = HEAD .. "a:" .. (" "):rep(MB),
    ["endless trailers"] = CHUNKED .. "0\r\n" .. ("a: b\r\n"):rep(1e5),
    ["an endless chunk extension"] = CHUNKED .. "1;" .. ("x"):rep(MB),
    ["endless zeros in a chunk's size"] = CHUNKED .. ("0"):rep(MB),
  } do
    it("by " .. name, function()
      local response = server:request(bytes)
      assert.is_true(
        response.status == 413 or response.status == 414 or response.status == 431,
        response.head
      )
      t.contains(response:json().error, "limit")
    end)
  end
end)

describe("the limit", function()
  it(
    "on outputs counts sends, emits and replies of all of one event's handlers, and no other event's",
    function()
      local out = t.receiver()
      local server = t.start(PATIENT:format "outputs = 3" .. [[
      weir.on("test", weir.sink("out", { url = weir.env "OUT" }))
      weir.on("test", function(ev) weir.emit(ev:child { type = "emitted" }) end)
      weir.on("test", function(ev) for _ = 1, ev.replies do weir.reply(ev) end end)
    ]], { env = { OUT = out } })
      local response = server:batch { { id = "a", replies = 1 }, { replies = 2 }, { id = "c", replies = 1 } }
      assert.same({ 200, 500, 200 }, response:expect(207):statuses())
      server:drain()
      assert.same({ "a", "c" }, t.ids(out.events))
    end
  )

  it("on descendants is for each ancestor, and the rest become dead letters", function()
    local server = t.start(PATIENT:format "descendants = 20" .. [[
      weir.on("test", function(ev) for _ = 1, ev.n do weir.emit(ev:child { type = "child" }) end end)
      weir.on("child", function() end)
    ]])
    server:batch({ { n = 20 }, { n = 20 } }):expect(202)
    server:wait_for_counts("@pipeline", { backlog = 0, delivered = 40, dead = 0 })
    server:structured({ n = 200 }):expect(202)
    server:wait_for_counts("@pipeline", { backlog = 0, delivered = 60, dead = 180 })
  end)

  it("on memory holds for one event's use, which the next has again", function()
    local server = t.start(PATIENT:format 'memory = "16MB"' .. [[
      weir.on("*", function(ev)
        local kept = {}
        for i = 1, ev.kb do kept[i] = ("x"):rep(1000) .. i end
      end)
    ]])
    server:batch(t.events(4, { kb = 12 * KB })):expect(202)
    server:structured({ kb = 160 * KB }):expect(500)
    server:wait_for_log "16MB memory budget"
    server:structured({ kb = 12 * KB }):expect(202)
  end)

  it("on CPU time is for each event, and does not count waiting", function()
    local server = t.start(
      [[
      weir.config { limits = { cpu = "200ms" } }
      local slow = weir.service("slow", { url = weir.env "SLOW" })
      weir.on("work", function() local stop = os.clock() + 0.02 while os.clock() < stop do end end)
      weir.on("wait", function() assert(slow:get "/") end)
    ]],
      { env = { SLOW = t.receiver { delay = 0.4 } } }
    )
    server
      :batch(t.events(15, function(i)
        return { type = i == 1 and "wait" or "work" }
      end))
      :expect(202)
  end)

  it("on a body holds for what a service answers", function()
    local service = t.receiver {
      { body = ("x"):rep(4 * KB) },
      { body = ("x"):rep(40 * KB) },
      { headers = { a = ("x"):rep(640 * KB) } },
    }
    local server = t.start(PATIENT:format 'body = "4KB"' .. [[
      local service = weir.service("service", { url = weir.env "SERVICE" })
      weir.on("*", function(ev)
        local res, err = service:get "/"
        return weir.reject(422, res and #res.body .. " bytes" or err)
      end)
    ]], { env = { SERVICE = service } })
    server:binary():expect(422, "4096 bytes")
    server:binary():expect(422, "4KB")
    server:binary():expect(422, "headers")
  end)
end)

describe("below the limits", function()
  local COUNT = 20000
  local server
  setup(function()
    server = t.start([[
      weir.config { auth = false, limits = { cpu = "30s", wall = "60s" } }
      weir.on("pass", weir.reply)
      weir.before("redact", function(ev)
        for i = 1, ev.n do
          ev:set({ "items", i, "qty" }, ev:get { "items", i, "qty" } + 0.5)
          ev:set({ "items", i, "pin" }, nil)
          ev:set({ "skus", i }, ev:get("items[" .. i .. "].sku"))
        end
      end)
      weir.on("redact", weir.reply)
      weir.on("redact", function(ev) assert(#ev.data.skus == ev.n) end)
      weir.on("split", function(ev)
        for i = 1, ev.n do
          local part = ev:clone()
          part.data = ev:get { "items", i }
          weir.reply(part)
        end
      end)
      weir.webhook("/hook", { respond = function(_, req) return 200, req.headers.a .. req.headers.b end }, function() end)
    ]])
  end)

  it("very many keys and extensions pass unchanged", function()
    local body = ('{"specversion":"1.0","id":"a","source":"/s","type":"pass",%s,"data":{%s}}'):format(
      numbered(1e5, '"e#":#'),
      numbered(1e5, '"k#":#')
    )
    assert.is_true(body == server:structured(body):expect(200).body)
  end)

  it("a loop of edits changes only what it sets, and later handlers see it", function()
    local data = '{ "items": [' .. numbered(COUNT, '\n{"sku":"A#", "pin":7, "qty":#, "price":1.50}') .. "] }"
    local expected = ('"data":{ "items": [%s],"skus":[%s] }'):format(
      numbered(COUNT, '\n{"sku":"A#", "qty":#.5, "price":1.50}'),
      numbered(COUNT, '"A#"')
    )
    local response = server:structured({ type = "redact", n = COUNT, data = t.raw(data) }):expect(200)
    assert.truthy(response.body:find(expected, 1, true))
  end)

  it("a loop of clones gives each its own part", function()
    local data = t.raw('{"items":[' .. numbered(COUNT, "[#]") .. "]}")
    local parts = server:structured({ type = "split", n = COUNT, data = data }):expect(200):events()
    assert.is_true("[" .. numbered(COUNT, "[#]") .. "]" == t.json.encode(t.pluck(parts, "data")))
  end)

  it("a header that is repeated thousands of times is one value", function()
    local lines = ("a: 1\r\nA: 2\r\n"):rep(2000)
    local response =
      server:request("POST /hook HTTP/1.1\r\nhost: x\r\nb: .\r\n" .. lines .. "\r\n"):expect(200)
    assert.is_true(("1, 2, "):rep(2000):sub(1, -3) .. "." == response.body)
  end)
end)
