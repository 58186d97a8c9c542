-- weir tap.

local t = require "support"

local PIPELINE = [[
  local headers = { authorization = "Bearer " .. weir.secret "TOKEN" }
  weir.on("shop.*", weir.sink("orders", { url = weir.env "OUT", headers = headers, retry = { base = "1ms" } }))
  weir.on("crm.*", weir.sink("people", { url = weir.env "OUT" }))
  weir.on("emit", function() weir.emit { type = "inner", id = "child" } end)
  weir.on("bad", function() error("key " .. tostring(headers.authorization) .. "\27[2J") end)
]]

local function start(script)
  local out = t.receiver(script)
  return t.start(PIPELINE, { env = { OUT = out, TOKEN = "s3cret" } }), out
end

local function tap(server, ...)
  local process = t.spawn { t.program, "tap", "--data-dir", server.data_dir, ... }
  process:wait_for "tapping"
  return process
end

-- Once it has ended: its lines, sorted.
local function summary(process)
  assert.equal(0, process:wait(), process.stderr)
  local lines = {}
  for text in process.stdout:gmatch "[^\n]+" do
    local line = t.json.decode(text)
    lines[#lines + 1] = table.concat({ line.id, line.sink or line.kind, line.outcome, line.status }, " ")
  end
  table.sort(lines)
  return lines
end

describe("weir tap", function()
  it("shows outcomes and attempts to several readers, each by its own choice, until weir stops", function()
    local server, out = start { 500, 202 }
    local all, by_type, by_sink =
      tap(server, "--json"),
      tap(server, "--json", "--type", "shop.*"),
      tap(server, "--json", "--sink", "people")
    server:binary({ id = "a", type = "shop.x" }):expect(202)
    out:wait_for(2)
    server:batch { { id = "b", type = "crm.x" }, { id = "c", type = "emit" }, { id = "d", type = t.ABSENT } }
    all:wait_for('"id":"child"', "stdout")
    out:wait_for(3)
    server:stop()

    local a = { "a orders delivered 202", "a orders retry 500", "a received accepted 202" }
    local b = { "b people delivered 202", "b received accepted 202" }
    assert.same(a, summary(by_type))
    assert.same(b, summary(by_sink))
    local rest = { "c received accepted 202", "child internal unmatched 202", "d received invalid 400" }
    assert.same({ a[1], a[2], a[3], b[1], b[2], unpack(rest) }, summary(all))
    t.contains(all.stdout, '"sent":{"orders":1}')
    t.contains(all.stderr, "weir has stopped")
  end)

  it("shows data only when asked, no secret, and users' text as text", function()
    local server = start()
    local plain, json, full = tap(server), tap(server, "--json"), tap(server, "--data")
    server:batch {
      { id = "a\27[1m", type = "shop.x", data = { card = "4111-1111" } },
      { id = "b", type = "bad" },
    }
    plain:wait_for("attempt +delivered +202 +shop.x a\\x1b%[1m from %S+ at orders\n", "stdout")
    for _, process in ipairs { plain, json, full } do
      assert.equal(0, process:stop())
      t.lacks(process.stdout, "\27")
      t.lacks(process.stdout, "s3cret")
    end
    assert.matches("received +accepted +202 +shop.x %S+ from %S+ %-> orders\n", plain.stdout)
    assert.matches("received +crashed +500 +bad b from %S+ %S*pipeline.lua:5: key %[secret%]", plain.stdout)
    t.lacks(plain.stdout .. json.stdout, "4111-1111")
    t.contains(full.stdout, '"data":{"card":"4111-1111"}')
  end)

  it("skips what a stalled reader cannot take, and says exactly how much", function()
    local server = start()
    local reader = tap(server, "--json")
    reader:signal "sigstop"
    server:batch(t.events(10000, { type = "other" })):expect(202)
    reader:signal "sigcont"
    server:binary({ id = "end", type = "other" }):expect(202)
    reader:wait_for "skipped"
    server:stop()
    local shown, skipped = #summary(reader), 0
    for count in reader.stderr:gmatch "skipped (%d+)" do
      skipped = skipped + count
    end
    assert.is_true(shown > 1000)
    assert.equal(10001, shown + skipped)
  end)

  it("needs a sink that exists, and a running weir", function()
    local server = start()
    t.contains(server:cli("tap", "--sink", "order").stderr, 'did you mean "orders"?')
    server:stop()
    local result = server:cli "tap"
    assert.equal(1, result.code)
    t.contains(result.stderr, "weir is not running")
  end)
end)
