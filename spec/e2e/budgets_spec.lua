-- No mistake in a script takes weir down, or harms the event next to it.

local t = require "support"

local CPU, MEMORY, DEPTH = "used up its 50ms CPU budget", "used up the 16MB memory budget", "stack overflow"

-- Each is one line of Lua, with what the log must say of it. Those that need time to fill the memory or the
-- stack get more CPU than the loops.
-- stylua: ignore
local RUNAWAYS = {
  { "an endless loop", CPU, "while true do end" },
  { "a loop in pcall", CPU, "while true do pcall(function() while true do end end) end" },
  { "a loop in xpcall", CPU, "local function f() while true do end end while true do xpcall(f, f) end" },
  { "a loop in an error handler", CPU, "xpcall(error, function() while true do end end)" },
  { "a loop in a coroutine", CPU, "while true do coroutine.resume(coroutine.create(function() while true do end end)) end" },
  { "a loop in a metamethod", CPU, "local _ = setmetatable({}, { __index = function() while true do end end }).x" },
  { "a loop in the text of an error", CPU, "error(setmetatable({}, { __tostring = function() while true do end end }))" },
  { "a loop in a sort comparator", CPU, "table.sort({ 3, 2, 1 }, function() while true do end end)" },
  { "a loop in a gsub callback", CPU, "ev.id:gsub('.', function() while true do end end)" },
  { "endless tail calls", CPU, "local function f() return f() end f()" },
  { "a backtracking find", CPU, "local _ = ev.data.text:find(('a*'):rep(12) .. 'b')" },
  { "a backtracking match", CPU, "local _ = ev.data.text:match '^(.-)(.-)(.-)(.-)(.-)(.-)b'" },
  { "a backtracking gmatch", CPU, "for _ in ev.data.text:gmatch(('a+'):rep(12) .. 'b') do end" },
  { "a backtracking gsub", CPU, "local _ = ev.data.text:gsub(('.*'):rep(12) .. 'b', '')" },
  { "endless recursion", DEPTH, "local function f() return 1 + f() end f()" },
  { "recursion through gsub", DEPTH, "local function f(s) return (s:gsub('.', f)) end f 'a'" },
  { "recursion through sort", DEPTH, "local function f() table.sort({ 2, 1 }, f) end f()" },
  { "recursion through coroutines", DEPTH, "local function f() coroutine.wrap(f)() end f()" },
  { "recursion through tostring", DEPTH, "print(setmetatable({}, { __tostring = function(o) return (('%s'):format(o)) end }))" },
  { "a growing table", MEMORY, "local list = {} while true do list[#list + 1] = { #list } end" },
  { "a growing table in pcall", MEMORY, "pcall(function() local list = {} while true do list[#list + 1] = 1 end end)" },
  { "one huge string", MEMORY, "local _ = ('x'):rep(2 ^ 30)" },
  { "a doubling string", MEMORY, "local s = 'x' while true do s = s .. s end" },
  { "endless clones", MEMORY, "local list = {} while true do list[#list + 1] = ev:clone() end" },
  { "large outputs", MEMORY, "ev.data = ('x'):rep(2 ^ 19) while true do out:send(ev) end" },
  { "endless outputs", "used up its budget of 100 outputs", "while true do pcall(out.send, out, ev) end" },
  { "endless waiting", "used up its 300ms wall time budget", "while true do slow:get '/' end" },
}

local HEAD = [[weir.config { limits = { cpu = "%s", memory = "16MB", outputs = 100, wall = "300ms" } }
  local out, slow = weir.sink("out", { url = weir.env "OUT" }), weir.service("slow", { url = weir.env "SLOW" })
  weir.on("good", out)
]]

describe("a runaway gets 500 and a log line, and its neighbours succeed:", function()
  local out, servers

  setup(function()
    local handlers = {}
    for i, runaway in ipairs(RUNAWAYS) do
      handlers[i] = ('weir.on("bad%d", function(ev) out:send(ev)\n%s\nend)\n'):format(i, runaway[3])
    end
    out, servers = t.receiver(), {}
    local env = { OUT = out, SLOW = t.receiver { hang = true } }
    for _, cpu in ipairs { "50ms", "20s" } do
      servers[cpu] = t.start(HEAD:format(cpu) .. table.concat(handlers), { env = env })
    end
  end)

  for i, runaway in ipairs(RUNAWAYS) do
    it(runaway[1], function()
      local server = servers[runaway[2] == CPU and "50ms" or "20s"]
      out.events = {}
      local response = server:batch {
        { id = "a", type = "good" },
        { id = "culprit", type = "bad" .. i, data = { text = ("a"):rep(500) } },
        { id = "b", type = "good" },
      }
      assert.same({ 202, 500, 202 }, response:expect(207):statuses())
      t.lacks(response.body, "pipeline.lua")
      server:binary({ id = "c", type = "good" }):expect(202)
      assert.same({ "a", "b", "c" }, t.ids(out:wait_for(3)))

      local line = server:wait_for_log(('([^\n]*handler "bad%d"[^\n]*)\n'):format(i))
      t.contains(line, ("pipeline.lua:%d: "):format(2 + 3 * i))
      t.contains(line, runaway[2])
      t.contains(line, "on event culprit from /spec")
    end)
  end
end)

describe("loading is stopped by", function()
  for name, case in pairs {
    ["an endless loop"] = { "while true do pcall(function() while true do end end) end", "cpu budget of 2s" },
    ["endless recursion"] = { "local function f(s) return (s:gsub('.', f)) end f 'a'", "stack overflow" },
    ["one huge string"] = { "local _ = ('x'):rep(2 ^ 30)", "256MB" },
  } do
    it(name .. " in a module", function()
      local process = t.server('require "rules"', { files = { ["rules.lua"] = "\n" .. case[1] } }):spawn()
      assert.equal(1, process:wait())
      t.contains(process.stderr, "rules.lua:2: ")
      t.contains(process.stderr, case[2])
    end)
  end
end)

describe("the budget covers", function()
  local function start(source, out)
    local head = [[weir.config { limits = { cpu = "30ms" } }
      local function spin() while true do end end
    ]]
    return t.start(head .. source, { env = { OUT = out } })
  end

  local function wait_for_spent(server, who)
    server:wait_for_log("pipeline.lua:2: [^\n]*" .. who .. "[^\n]* used up its 30ms CPU budget")
  end

  for who, source in pairs {
    before = 'weir.before("*", spin)',
    otherwise = "weir.otherwise(spin)",
    webhook = 'weir.webhook("/", spin)',
    by = 'weir.join("j", { by = spin, collect = "*", within = "1s", complete = spin })',
    count = 'weir.join("j", { by = "id", collect = "*", count = spin, within = "1s", complete = spin })',
  } do
    it(who, function()
      local server = start(source)
      server:binary({}):expect(500)
      wait_for_spent(server, who)
    end)
  end

  it("on_failure, and the default then holds", function()
    local out = t.receiver { 500, 202 }
    local server = start(
      'weir.on("*", weir.sink("out", { url = weir.env "OUT", retry = { base = "1ms" }, on_failure = spin }))',
      out
    )
    server:binary({ id = "a" }):expect(202)
    assert.same({ "a" }, t.ids(out:wait_for(1, "accepted")))
    wait_for_spent(server, "on_failure")
  end)

  it("encode, and the rest of the batch is sent", function()
    local out = t.receiver()
    local server = start(
      [[weir.on("*", weir.sink("out", { url = weir.env "OUT", batch = true, encode = function(events)
        for _, ev in ipairs(events) do if ev.id == "1" then spin() end end
        return events[1].id
      end }))]],
      out
    )
    server:batch(t.events(2)):expect(202)
    assert.same({ "2" }, t.pluck(out:wait_for(1, "requests"), "body"))
    wait_for_spent(server, "encode")
    server:kill()
  end)

  it("decode, and the event is sent again", function()
    local out = t.receiver { { body = "bad" }, { body = "good" } }
    local server = start(
      [[weir.on("*", weir.sink("out", { url = weir.env "OUT", retry = { base = "1ms" }, decode = function(res)
        return { res.body == "bad" and spin() or 200 }
      end }))]],
      out
    )
    server:binary({ id = "a" }):expect(202)
    assert.same({ "a", "a" }, t.ids(out:wait_for(2)))
    wait_for_spent(server, "decode")
  end)

  for who, source in pairs {
    timer = 'weir.every("tick", "10ms", spin)',
    emitted = 'weir.on("test", function() weir.emit { type = "emitted" } end) weir.on("emitted", spin)',
    complete = 'weir.join("j", { by = "id", collect = "*", count = 1, within = "1s", complete = spin })',
    expired = 'weir.join("j", { by = "id", collect = "*", count = 2, within = "1ms", complete = spin, expired = spin })',
  } do
    it(who .. " work, which has no sender", function()
      local server = start(source)
      server:binary({}):expect(202)
      wait_for_spent(server, who)
      server:get("/healthz"):expect(200)
      server:kill()
    end)
  end

  it("all of an event's handlers and waits together", function()
    local server = start(
      [[local service = weir.service("service", { url = weir.env "OUT" })
      weir.on("*", function()
        while true do
          service:get "/"
          for _ = 1, 1e6 do end
        end
      end)]],
      t.receiver()
    )
    server:binary({}):expect(500)
    server:wait_for_log "used up its 30ms CPU budget"
  end)
end)
