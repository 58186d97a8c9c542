-- The rules of the claim check, with blobs in memory.

local test = require "weir.test"
local weir = require "weir"

local function load(body)
  local source = [[
    local weir = require "weir"
    local ours = weir.blobs("ours", { dir = "blobs", url = "http://gw/blobs/ours" })
    local theirs = weir.blobs("theirs", { url = "http://partner/files" })
    local bucket = weir.blobs("bucket", { ttl = "1h", s3 = { bucket = "b", access_key = "a", secret_key = "s" } })
    local out = weir.sink("out", { url = "http://out" })
    local function checked(claim_check, options)
      options = options or {}
      options.url, options.claim_check = "http://checked", claim_check
      return weir.sink("checked", options)
    end
    local function must(ok, err, retryable)
      if not ok then error(err .. (retryable and " (retryable)" or " (final)")) end
    end
  ]]
  return test.load { source = source .. body }
end

local function bytes(size)
  return { type = "test", datacontenttype = "application/octet-stream", raw = ("\0\255"):rep(size / 2) }
end

describe("a sink's claim_check", function()
  it("offloads only what is over the size, and for that sink alone", function()
    local p = load 'weir.on("*", checked { store = ours, over = "1KB" }) weir.on("*", out)'
    p:batch { bytes(1024), bytes(1026) }
    local small, large = p.sinks.checked.events[1], p.sinks.checked.events[2]
    assert.same({ bytes(1024).raw }, { small.raw, small.dataref, small.datasha256 })
    assert.is_nil(large.data)
    assert.matches("^http://gw/blobs/ours/[%x-]+$", large.dataref)
    assert.same(
      { "application/octet-stream", weir.sha256(bytes(1026).raw) },
      { large.datacontenttype, large.datasha256 }
    )
    assert.equal(bytes(1026).raw, p.blobs.ours:get(large.dataref))
    assert.same({ bytes(1026).raw }, { p.sinks.out.events[2].raw, p.sinks.out.events[2].dataref })
  end)

  it("with keep_data sends both", function()
    local p = load 'weir.on("*", checked { store = ours, over = 1, keep_data = true })'
    p:send(bytes(10))
    local event = p.sinks.checked.events[1]
    assert.same({ bytes(10).raw, bytes(10).raw }, { event.raw, p.blobs.ours:get(event.dataref) })
  end)

  it("stores the data as it was at the send, and says that it is JSON", function()
    local p = load [[
      local sink = checked { store = ours, over = 1 }
      weir.on("*", function(ev) ev.data.n = 2 sink:send(ev) ev.data.n = 3 end)
    ]]
    p:send { type = "test", data = { n = 1 } }
    local event = p.sinks.checked.events[1]
    assert.same({ '{"n":2}', "application/json" }, { p.blobs.ours:get(event.dataref), event.datacontenttype })
  end)

  it("applies to a join's outputs, to relayed replies and to dead letters sent there", function()
    local p = load [[
      local sink = checked { store = ours, over = 4 }
      weir.join("j", { by = "id", within = 1, collect = "part", complete = function(got) sink:send(got[1]) end })
      weir.on("ask", weir.sink("asked", { url = "http://asked", replies = sink }))
      weir.on("doomed", weir.sink("doomed", { url = "http://doomed", dead_letter = { to = sink } }))
    ]]
    p.sinks.asked:respond { reply = { type = "answer", data = "answer" } }
    p.sinks.doomed:respond(400)
    p:batch { { type = "part", data = "part" }, { type = "ask" }, { type = "doomed", data = "doomed" } }
    p:advance "1s"
    assert.equal(3, #p.sinks.checked.events)
    for _, event in ipairs(p.sinks.checked.events) do
      assert.same({ '"' .. event.type .. '"' }, { p.blobs.ours:get(event.dataref), event.data })
    end
  end)

  it("sends the same reference at each attempt, and after a replay", function()
    local p = load 'weir.on("*", checked { store = ours, over = 1 })'
    p.sinks.checked:respond { 500, 400, 202 }
    p:send(bytes(10))
    p:advance "1s"
    local reference = p.dead[1].dataref
    p:replay()
    assert.equal(3, #p.sinks.checked.attempts)
    for _, attempt in ipairs(p.sinks.checked.attempts) do
      assert.equal(reference, attempt.event.dataref)
    end
  end)

  for _, options in ipairs { 'mode = "binary"', 'mode = "structured"', "batch = { wait = 0 }" } do
    it("on S3 signs the reference afresh at each attempt, with " .. options, function()
      local sink = '{ retry = { base = "49h", cap = "49h", jitter = false }, ' .. options .. " }"
      local p = load('weir.on("*", checked({ store = bucket, over = 1 }, ' .. sink .. "))")
      p.sinks.checked:respond { 500, 202 }
      p:send(bytes(10))
      p:advance "49h"
      local first, last = p.sinks.checked.attempts[1].event, p.sinks.checked.events[1]
      assert.matches("X%-Amz%-Date=20260101T00.*X%-Amz%-Expires=3600", first.dataref)
      assert.matches("X%-Amz%-Date=20260103T01", last.dataref)
      assert.equal(first.dataref:match "^[^?]*", last.dataref:match "^[^?]*")
      assert.matches("^https://b%.s3%.us%-east%-1%.amazonaws%.com/", last.dataref)
    end)
  end
end)

describe("offload", function()
  it("moves the data to the store, and load brings it back and keeps the reference", function()
    local p = load [[
      weir.on("*", function(ev)
        ev.data.n = 2
        must(ours:offload(ev))
        assert(ev.data == nil)
        out:send(ev)
        must(ours:load(ev))
        assert(ev.data.n == 2)
        out:send(ev)
      end)
    ]]
    assert.equal(202, p:send({ type = "test", data = test.json.decode '{"p":1.10,"n":1}' }).status)
    local away, back = p.sinks.out.events[1], p.sinks.out.events[2]
    assert.is_nil(away.data)
    assert.same({ '{"p":1.10,"n":2}', away.dataref }, { back.raw, back.dataref })
  end)

  it("is an error on a store that can only be read", function()
    local p = load 'weir.on("*", function(ev) theirs:offload(ev) end)'
    assert.matches("can be read but not written", p:send(bytes(2)).error)
  end)

  it("after a load from another store rewrites the reference, also for changed data", function()
    local p = load [[
      weir.on("*", function(ev)
        must(theirs:load(ev))
        ev.data.n = 2
        must(ours:offload(ev))
        out:send(ev)
      end)
    ]]
    p:send { type = "test", datacontenttype = "application/json", dataref = p.blobs.theirs:put '{"n":1}' }
    local event = p.sinks.out.events[1]
    assert.same({ '{"n":2}', weir.sha256 '{"n":2}' }, { p.blobs.ours:get(event.dataref), event.datasha256 })
  end)
end)

describe("load", function()
  local p
  before_each(function()
    p = load [[
      weir.config { limits = { body = "1KB" } }
      weir.on("*", function(ev) must(theirs:load(ev)) out:send(ev) end)
    ]]
  end)

  local function problem(fields)
    fields.type, fields.datacontenttype = "test", "text/plain"
    return p:send(fields).error
  end

  it("checks the digest, in either letter case", function()
    local reference = p.blobs.theirs:put "hello"
    assert.is_nil(problem { dataref = reference, datasha256 = weir.sha256("hello"):upper() })
    assert.equal("hello", p.sinks.out.events[1].data)
    assert.matches("does not match.*final", problem { dataref = reference, datasha256 = weir.sha256 "hellp" })
  end)

  it("accepts data that is present only if it is the same", function()
    local reference = p.blobs.theirs:put "hello"
    assert.is_nil(problem { dataref = reference, data = "hello" })
    assert.matches("differs.*final", problem { dataref = reference, data = "hellp" })
  end)

  it("says that a blob is missing, too large or another store's", function()
    assert.matches("no such blob.*final", problem { dataref = "http://partner/files/absent" })
    assert.matches("larger than 1KB.*final", problem { dataref = p.blobs.theirs:put(("x"):rep(1025)) })
    assert.matches("outside the store.*final", problem { dataref = p.blobs.ours:put "hello" })
  end)

  it("has nothing to do for data without a reference, and fails without either", function()
    assert.is_nil(problem { data = "hello" })
    assert.matches("neither data nor a dataref", problem {})
  end)
end)

describe("a dataref", function()
  local function run(statements)
    local p = load('weir.on("*", function(ev) ' .. statements .. " end)")
    local reference = p.blobs.theirs:put '{"n":1}'
    local result = p:send {
      type = "test",
      datacontenttype = "application/json",
      dataref = reference,
      datasha256 = weir.sha256 '{"n":1}',
    }
    return result, p.sinks.out.events[1], reference
  end

  it("passes through, also when the data is loaded and only read", function()
    for _, statements in ipairs { "", "must(theirs:load(ev)) ev.n = ev.data.n" } do
      local _, event, reference = run(statements .. " out:send(ev)")
      assert.same({ reference, weir.sha256 '{"n":1}' }, { event.dataref, event.datasha256 })
    end
  end)

  for _, change in ipairs { "ev.data.n = 2", 'ev:set("n", nil)', "ev.data = {}", 'ev.raw = "{}"' } do
    it("that remains after " .. change .. " makes every output an error", function()
      for _, output in ipairs { "out:send(ev)", "weir.emit(ev)", "weir.reply(ev)", "out:send(ev:clone())" } do
        local result, event = run(("must(theirs:load(ev)) %s %s"):format(change, output))
        assert.same({ 500 }, { result.status, event })
        assert.matches("dataref", result.error)
      end
    end)
  end

  it("that is stale after an edit in before is an error in a later route", function()
    local p = load 'weir.before("*", function(ev) must(theirs:load(ev)) ev.data.n = 2 end) weir.on("*", out)'
    local dataref = p.blobs.theirs:put '{"n":1}'
    assert.matches(
      "dataref",
      p:send({ type = "test", datacontenttype = "application/json", dataref = dataref }).error
    )
  end)

  it("stays good when loaded data is removed again", function()
    local _, event, reference = run "must(theirs:load(ev)) ev.data = nil out:send(ev)"
    assert.same({ reference }, { event.dataref, event.data })
  end)

  it("takes the digest with it when it is cleared", function()
    local _, event = run "must(theirs:load(ev)) ev.data.n = 2 ev.dataref = nil out:send(ev)"
    assert.same({ '{"n":2}' }, { event.raw, event.dataref, event.datasha256 })
  end)
end)
