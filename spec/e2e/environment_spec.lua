-- What a script can reach, with and without --unsafe and --jit.

local t = require "support"

---What a Lua expression gives in a handler.
local function value_of(expression, options)
  local source = 'weir.on("*", function() weir.reply { type = "value", data = { %s } } end)'
  return t.start(source:format(expression), options):binary({}):expect(200):event().data
end

local function load_error(source, options)
  local process = t.server(source, options):spawn()
  assert.equal(1, process:wait())
  return process.stderr
end

local OUTSIDE =
  [[type(io), type(debug), type(dofile), type(loadfile), type(string.dump), type(package.loadlib),
  type(os.execute), type(os.exit), type(os.getenv), type(os.remove)]]

local BYTECODE = { ["compiled.lua"] = string.dump(load "return 42") }

describe("the guarded environment", function()
  it("has nothing that reaches outside the state", function()
    assert.equal(("nil"):rep(10), table.concat(value_of(OUTSIDE)))
  end)

  it("has the clock and date functions of os", function()
    assert.same(
      { "number", "1970-01-02", 1, true },
      value_of 'type(os.clock()), os.date("!%F", 86400), os.difftime(2, 1), math.abs(os.time() - weir.time.now()) < 5'
    )
  end)

  it("says which modules need --unsafe", function()
    for _, name in ipairs { "ffi", "io", "debug", "jit" } do
      t.contains(
        load_error(("require %q"):format(name)),
        ("pipeline.lua:1: module '%s' needs --unsafe"):format(name)
      )
    end
  end)

  it("loads neither C modules nor bytecode", function()
    t.contains(load_error 'require "luv"', "module 'luv' not found")
    t.contains(load_error('require "compiled"', { files = BYTECODE }), "--unsafe")
    t.contains(load_error('assert(load(weir.read_file "compiled.lua"))', { files = BYTECODE }), "wrong mode")
  end)
end)

describe("--unsafe", function()
  local flags = { unsafe = true }

  it("leaves all that in place", function()
    assert.equal("tabletable" .. ("function"):rep(8), table.concat(value_of(OUTSIDE, { flags = flags })))
    assert.same({ 4 }, value_of('require("ffi").sizeof "int32_t"', { flags = flags }))
  end)

  it("loads bytecode and installed C modules", function()
    t.start(
      'assert(require "compiled" == 42 and require("lfs").currentdir())',
      { flags = flags, files = BYTECODE }
    )
  end)

  it("keeps the budgets", function()
    local source = 'weir.config { limits = { cpu = "20ms" } } weir.on("*", function() while true do end end)'
    t.start(source, { flags = flags }):binary({}):expect(500)
  end)
end)

describe("--jit", function()
  it("turns the compiler on, which is otherwise off", function()
    assert.same({ false }, value_of("(jit.status())", { flags = { unsafe = true } }))
    assert.same({ true }, value_of("(jit.status())", { flags = { unsafe = true, jit = true } }))
  end)

  it("gives the same results once handlers are hot, and keeps the environment guarded", function()
    local source = [[
      local service = weir.service("service", { url = weir.env "SERVICE" })
      weir.on("*", function(ev)
        assert(io == nil and jit == nil)
        local sum = 0
        for i = 1, ev.data.n do sum = sum + i end
        if ev.data.n % 10 == 0 then service:get "/" end
        if ev.data.n == 250 then error "one fails" end
        weir.reply(ev:child { type = "sum", data = { sum = sum } })
      end)
    ]]
    local events = t.events(300, function(n)
      return { data = { n = n } }
    end)
    local function answer(jit)
      local server = t.start(source, { flags = { jit = jit }, env = { SERVICE = t.receiver() } })
      return server:batch(events):expect(207):json()
    end
    local compiled = answer(true)
    assert.equal(45150, compiled.replies[299].data.sum)
    assert.same(answer(false), compiled)
  end)

  it("still stops a backtracking pattern, endless outputs and a huge string", function()
    local server = t.start(
      [[weir.config { limits = { cpu = "200ms", memory = "4MB", outputs = 100 } }
      weir.on("pattern", function() local _ = ("a"):rep(500):find(("a*"):rep(12) .. "b") end)
      weir.on("outputs", function(ev) while true do weir.reply(ev) end end)
      weir.on("string", function(ev) ev.size = #("x"):rep(2 ^ 23) end)]],
      { flags = { jit = true } }
    )
    local response = server:batch { { type = "pattern" }, { type = "outputs" }, { type = "string" }, {} }
    assert.same({ 500, 500, 500, 202 }, response:statuses())
  end)
end)
