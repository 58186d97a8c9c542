-- weir with other people's clients: the CloudEvents SDK for JavaScript, and curl.

local relay = require "support.relay"
local t = require "support"

local function sdk(...)
  if not t.files.exists(t.root .. "/spec/interop/node_modules/cloudevents") then
    t.skip_without "the CloudEvents SDK: npm install --prefix spec/interop"
  end
  return { t.need_program "node", t.root .. "/spec/interop/peer.js", ... }
end

local function lines_of(output)
  return t.json.decode("[" .. output:gsub("\n(.)", ",%1") .. "]")
end

local function event(id, kind, field, value)
  local time = "2026-03-01T10:00:00.123Z"
  return t.event {
    id = id,
    time = time,
    subject = "50% off",
    region = "eu",
    datacontenttype = kind,
    [field] = value,
  }
end

local ORDER = event("order", "application/json", "data", { total = 1.5, note = "Köln 😀", tags = { "a" } })
local TEXT = event("text", "text/plain", "data", "two\nlines")
local BYTES = event("bytes", "application/octet-stream", "bytes", { 0, 255, 10 })

local function sdk_send(mode, url, events)
  local result = t.run(sdk("send", mode, url), { stdin = t.json.encode(events) })
  assert.equal(0, result.code, result.stderr)
  return lines_of(result.stdout)
end

describe("the JavaScript SDK", function()
  for _, mode in ipairs { "binary", "structured", "batch" } do
    it("sends in " .. mode .. " mode, and reads the replies", function()
      assert.same({ ORDER, TEXT }, sdk_send(mode, relay().url, { ORDER, TEXT }))
    end)

    it("sends bytes in " .. mode .. " mode", function()
      local server, _, out = relay()
      sdk_send(mode, server.url .. "/binary", { BYTES })
      assert.equal("\0\255\n", out:wait_for(1)[1].data)
    end)
  end

  it("reads several replies to one event", function()
    local server =
      t.start [[ weir.on("*", function(ev) weir.reply(ev); weir.reply(ev:child { type = "c" }) end) ]]
    assert.same({ "test", "c" }, t.pluck(sdk_send("binary", server.url, { ORDER }), "type"))
  end)

  for mode, option in pairs {
    binary = 'mode = "binary"',
    structured = 'mode = "structured"',
    batch = "batch = true",
  } do
    it("reads deliveries in " .. mode .. " mode", function()
      local receiver = t.spawn(sdk "receive")
      local pipeline = [[ weir.on("*", weir.sink("sdk", { url = weir.env "OUT", concurrency = 1, %s })) ]]
      local server =
        t.start(pipeline:format(option), { env = { OUT = receiver:wait_for "listening on (%S+)\n" } })
      server:batch({ ORDER, TEXT, event("bytes", BYTES.datacontenttype, "data_base64", "AP8K") }):expect(202)
      assert.same({ ORDER, TEXT, BYTES }, lines_of(receiver:wait_for("^.-\n.-\n.-\n", "stdout")))
    end)
  end
end)

describe("curl", function()
  local server
  setup(function()
    server = relay()
  end)

  local function curl(body, ...)
    local command =
      { t.need_program "curl", "-q", "-sS", "--fail-with-body", "--data-binary", "@-", server.url, ... }
    local result = t.run(command, { stdin = body })
    assert.equal(0, result.code, result.stdout .. result.stderr)
    return result.stdout
  end

  local STRUCTURED = "Content-Type: application/cloudevents+json"

  it("sends in binary mode", function()
    local output =
      curl("a=1", "-i", "-HCe-Specversion: 1.0", "-HCe-Id: a", "-HCe-Source: /curl", "-HCe-Type: t")
    assert.matches("\r\nce%-source: /curl\r\n.*\r\na=1$", output:lower())
  end)

  it("sends in structured and in batch mode", function()
    assert.same(ORDER, t.json.decode(curl(t.json.encode(ORDER), "-H", STRUCTURED)))
    local batch = curl(t.json.encode { ORDER, TEXT }, "-HContent-Type: application/cloudevents-batch+json")
    assert.same({ ORDER, TEXT }, t.json.decode(batch))
  end)

  it("sends a large event in each of its ways", function()
    local large = t.event { data = ("x"):rep(2e6) }
    for _, way in ipairs { "--http1.1", "--http1.0", "--http2", "-HTransfer-Encoding: chunked" } do
      assert.is_true(large.data == t.json.decode(curl(t.json.encode(large), "-H", STRUCTURED, way)).data)
    end
  end)
end)
