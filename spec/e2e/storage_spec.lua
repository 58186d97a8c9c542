-- The data directory, and what the disk queue keeps across a restart.

local t = require "support"
local uv = require "luv"

local function start(script, options, body)
  local out = t.receiver(script)
  local pipeline = ([[ local out = weir.sink("out", { url = weir.env "OUT", %s }); %s ]]):format(
    options or "",
    body or 'weir.on("*", out)'
  )
  return t.start(pipeline, { env = { OUT = out }, flags = { queue = "disk" } }), out
end

describe("the data directory", function()
  it("is weir-data, with the disk queue, when no flag says otherwise", function()
    local server = t.start(
      "weir.otherwise(function() end)",
      { flags = { ["data-dir"] = false }, env = { WEIR_QUEUE = false } }
    )
    assert.is_true(t.files.exists(server.dir .. "/weir-data/queue.db"))
    assert.matches("listening on [^\n]*disk", server:log())
  end)

  it("is private, and so is every file in it", function()
    local server = start()
    server:binary():expect(202)
    for _, path in ipairs { server.data_dir, unpack(t.files.list(server.data_dir)) } do
      assert.equal(0, uv.fs_stat(path).mode % 64, path)
    end
  end)

  it("refuses a second weir, names the first, and is free again after a kill", function()
    local first, out = start()
    local second = t.server(first.file, { env = { OUT = out }, flags = { ["data-dir"] = first.data_dir } })
    assert.equal(1, second:spawn():wait())
    t.contains(second:log(), ("in use by another weir (pid %d)"):format(first.process.pid))
    first:binary():expect(202)
    first:wait_for_counts("out", { delivered = 1 })
    first:kill()
    second:start():binary():expect(202)
  end)

  -- SQLite's header has the format's version at byte 60, and the program's mark at byte 68.
  for cause, change in pairs { ["a newer weir"] = { 60, "\0\0\3\231" }, ["another program"] = { 68, "else" } } do
    it("with a database of " .. cause .. " is refused untouched", function()
      local server = start()
      server:stop()
      local path = server.data_dir .. "/queue.db"
      local bytes = t.files.read(path)
      bytes = bytes:sub(1, change[1]) .. change[2] .. bytes:sub(change[1] + 5)
      t.files.write(path, bytes)
      local files = t.files.list(server.data_dir)

      assert.equal(1, server:spawn():wait())
      t.contains(server:log(), cause)
      t.contains(server:cli("dlq", "purge", "--all").stderr, cause)
      assert.is_true(t.files.read(path) == bytes)
      assert.same(files, t.files.list(server.data_dir))
    end)
  end

  it("can be copied while weir is stopped, and the copy holds the backlog", function()
    local server, out = start(202, 'retry = { base = "10ms" }')
    out:stop()
    server:batch(t.events(10)):expect(202)
    server:stop()
    local copy = t.temp_dir { ["queue.db"] = t.files.read(server.data_dir .. "/queue.db") }
    out:start()
    server:start { flags = { ["data-dir"] = copy } }
    assert.same(t.ids(t.events(10)), t.ids(out:wait_for(10)))
  end)

  it("gives the space of a backlog back once it has drained", function()
    local server, out = start(202, "batch = true")
    local function megabytes()
      return uv.fs_stat(server.data_dir .. "/queue.db").size / 2 ^ 20
    end
    assert.equal(0, server:cli("sink", "pause", "out").code)
    for _ = 1, 6 do
      server:batch(t.events(40, { data = ("x"):rep(100000) })):expect(202)
    end
    assert.is_true(megabytes() > 15)
    assert.equal(0, server:cli("sink", "resume", "out").code)
    out:wait_for(240)
    t.wait_until("the file to shrink", function()
      return megabytes() < 3
    end)
  end)
end)

describe("across a restart", function()
  it("a clean stop sends nothing twice", function()
    local server, out = start { delay = 0.02 }
    server:batch(t.events(300)):expect(202)
    out:wait_for(50)
    server:restart():wait_for_counts("out", { backlog = 0, delivered = 300 })
    assert.same(t.ids(t.events(300)), t.ids(out.events))
  end)

  it("an event keeps its attempts and its due time", function()
    local retry = 'timeout = "5m", retry = { attempts = 3, base = "1s", cap = "1s", jitter = false }'
    local server, out = start({ 500, 500, { hang = true } }, retry)
    server:binary():expect(202)
    out:wait_for(1)
    server:restart()
    out:wait_for(2)
    t.wait_until("the second failure", function()
      return server:status().sinks.out.in_flight == 0 or #out.requests > 2
    end)
    server:wait_for_save()
    server:kill()
    -- On a slow machine the kill cuts the third attempt short, and that one does not count.
    local cut_short = #out.requests - 2
    out:respond(500)
    server:start():wait_for_counts("out", { dead = 1 })
    assert.same({ 3 + cut_short, 3 }, { #out.requests, server:dead_letters()[1].attempts })
    for i = 1, 2 do
      assert.is_true(out.requests[i + 1].time - out.requests[i].time > 0.98)
    end
  end)

  it("a delayed send and a delayed emit keep their time, and hold up nothing", function()
    local server, out = start(
      202,
      "",
      [[
      weir.on("order", function(ev)
        out:send({ id = "sent later", type = "x" }, { after = "1s" })
        weir.emit({ id = "emitted later", type = "x" }, { after = "1s" })
        out:send({ id = "much later", type = "x" }, { after = "1d" })
      end)
      weir.on("x", out)
    ]]
    )
    local began = t.now()
    server:binary({ type = "order" }):expect(202)
    server:kill()
    server:start():binary({ id = "now", type = "x" }):expect(202)
    assert.same({ "now", "sent later", "emitted later" }, t.ids(out:wait_for(3)))
    for _, request in ipairs(out.requests) do
      assert.is_true(request:event().id == "now" or request.time - began > 0.99)
    end
    server:wait_for_counts("out", { backlog = 1, delivered = 3 })
  end)

  it("an emit whose handler was cut short runs again, under its parent's path", function()
    local stock = t.receiver { hang = true }
    local server, out = start(
      202,
      "",
      ([[
      local stock = weir.service("stock", { url = %q })
      weir.on("order", function(ev) weir.emit(ev:child { type = "check", data = ev.data }) end)
      weir.on("check", function(ev)
        out:send(ev:child { type = "checked", subject = ev.request_path, data = ev.data })
        assert(stock:get "/")
      end)
    ]]):format(stock.url)
    )
    server:binary({ type = "order", data = t.raw '{"p":1.10}' }, { path = "/shop" }):expect(202)
    stock:wait_for(1, "requests")
    server:kill()
    stock:respond(200)
    server:start():drain()
    assert.same({ 1, "/shop", '{"p":1.10}' }, { #out.events, out.events[1].subject, out.requests[1].body })
  end)

  it("a backlog still counts towards max_backlog", function()
    local server, out = start(202, 'max_backlog = "10KB"')
    out:stop()
    local large = { data = ("x"):rep(6000) }
    server:binary(large):expect(202)
    server:kill()
    server:start():binary(large):expect(429, "out")
  end)
end)
