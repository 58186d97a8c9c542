-- weir status and weir reload, and the socket that they use.

local t = require "support"
local uv = require "luv"

local PIPELINE = [[
  weir.on("a", weir.sink("out", { url = weir.env "OUT", retry = { base = "1ms", cap = "50ms" } }))
  weir.on("emit", function() weir.emit({ type = "a" }, { after = "1h" }) end)
  weir.on("bad", function() return weir.reject(422, "no") end)
  weir.join("pair", { by = "subject", within = "1h", parts = { x = "x", y = "y" }, complete = function() end })
]]

local function start(script, flags)
  local out = t.receiver(script)
  flags = flags or {}
  flags.queue = flags.queue or "disk"
  return t.start(PIPELINE, { env = { OUT = out }, flags = flags }), out
end

local function sink_once(server, field, value)
  local sink
  t.wait_until(("%s to be %s"):format(field, value), function()
    sink = server:status().sinks.out
    return sink[field] == value
  end)
  return sink
end

describe("weir status", function()
  it("counts events and backlogs, the same whether weir runs or not", function()
    local server = start(function(request)
      return ({ ok = 202, dead = 403 })[request.headers["ce-id"]] or { hang = true }
    end, { drain = "0s" })
    server:batch {
      { type = "a", id = "ok" },
      { type = "a", id = "dead" },
      { type = "a", id = "slow" },
      { type = "emit" },
      { type = "bad" },
      { type = "x", subject = "s" },
      { type = "other" },
    }
    sink_once(server, "backlog", 1)
    local function books(status)
      local out, pair = status.sinks.out, status.joins.pair
      return { out.backlog, out.delivered, out.dead, pair.open_groups, status.pipeline.backlog }
    end

    local status = server:status()
    assert.same({ 1, 1, 1, 1, 1 }, books(status))
    assert.same({ 1, "serving", 1 }, { status.generation, status.state, status.sinks.out.in_flight })
    assert.same({ 5, 1, 1 }, { status.events.accepted, status.events.rejected, status.events.unmatched })
    assert.is_nil(status.sinks.pair)
    assert.is_nil(status.sinks["@pipeline"])
    assert.is_true(status.sinks.out.oldest_age_ms > 0)
    local text = server:cli("status").stdout
    assert.matches("\nout +active +1 +%S+ +1 +1 +0 +1 +%S+ ago: the receiver answered 403", text)
    assert.matches("\n@pipeline +active +1 ", text)
    assert.matches("\npair +active +1 +1 ", text)

    assert.equal(0, server:stop())
    status = server:status()
    assert.same({ 1, 1, 1, 1, 1 }, books(status))
    assert.same({ "stopped", false }, { status.state, status.sinks.out.parked })
  end)

  it("shows an open breaker and why, but no secret", function()
    local server = t.start(
      [[ weir.on("*", weir.sink("out", { url = weir.secret "URL", retry = { base = "1ms", cap = "50ms" } })) ]],
      {
        env = { URL = ("http://me:s3cret@127.0.0.1:%d/s3cret?key=s3cret"):format(t.free_port()) },
        flags = { queue = "disk" },
      }
    )
    server:batch(t.events(30)):expect(202)
    local sink = sink_once(server, "breaker", "open")
    assert.equal("breaker_open", sink.state)
    t.contains(sink.last_error, "Connection refused")
    for _, command in ipairs { { "status" }, { "status", "--json" }, { "sink", "peek", "out" } } do
      local text = server:cli(unpack(command)).stdout
      t.contains(text, "breaker")
      t.lacks(text, "s3cret")
    end
  end)

  it("answers during a drain, when a reload is refused", function()
    local server, out = start { hang = true }
    server:binary({ type = "a" }):expect(202)
    out:wait_for(1)
    server:signal "sigterm"
    t.wait_until("the drain", function()
      return server:status().state == "draining"
    end)
    t.contains(server:cli("reload").stderr, "weir is stopping")
    out:release(202)
    assert.equal(0, server.process:wait())
  end)

  it("creates nothing where there is no weir", function()
    local folder = t.temp_dir()
    local result = t.weir({ "status" }, { cwd = folder })
    assert.equal(1, result.code)
    t.contains(result.stderr, "not running on weir-data: there is no such directory")
    result = t.weir { "dlq", "list", "--data-dir", folder }
    assert.equal(1, result.code)
    t.contains(result.stderr, "there is no disk queue")
    assert.is_nil(uv.fs_scandir_next(assert(uv.fs_scandir(folder))))
  end)

  it("takes turns with others, and with a start, on a stopped weir's directory", function()
    local server = start()
    server:stop()
    local commands = {}
    for i = 1, 3 do
      commands[i] = t.spawn { t.program, "status", "--data-dir", server.data_dir }
    end
    server:start()
    for _, command in ipairs(commands) do
      assert.equal(0, command:wait(), command.stderr)
    end
  end)
end)

describe("the admin socket", function()
  it("is its owner's alone, replaces a stale one, and goes when weir stops", function()
    local server = start()
    local path = server.data_dir .. "/admin.sock"
    assert.equal("140600", ("%o"):format(assert(uv.fs_stat(path)).mode))
    server:kill()
    assert.equal("stopped", server:status().state)
    assert.equal("serving", server:start():status().state)
    server:stop()
    assert.is_nil((uv.fs_stat(path)))
  end)

  it("works in a directory whose path is too long for a socket's address", function()
    local server = t.server(PIPELINE, { env = { OUT = t.receiver() }, flags = { queue = "memory" } })
    server.data_dir = server.dir .. ("/" .. ("d"):rep(100)):rep(3)
    assert.equal("serving", server:start():status().state)
  end)
end)

describe("weir reload", function()
  it("waits for the new version, and names the fault of one that is refused", function()
    local server = start()
    server:write [[ weir.on("*", function() return weir.reject(418, "new") end) ]]
    assert.equal("reloaded: version 2 is serving\n", server:cli("reload").stdout)
    server:binary({}):expect(418)

    server:write "\nlocal x = {\n"
    local result = server:cli "reload"
    assert.equal(1, result.code)
    assert.matches("reload refused, version 2 is still serving: .*pipeline.lua:3: ", result.stderr)
    server:binary({}):expect(418)
    local status = server:status()
    assert.same({ 2, 1 }, { status.generation, status.failed_reloads })

    server:stop()
    result = server:cli "reload"
    assert.equal(1, result.code)
    t.contains(result.stderr, "weir is not running")
  end)
end)
