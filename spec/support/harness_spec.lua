-- The other specs are only as good as the harness's power to fail them.

local scope = require "support.scope"
local t = require "support"

local function problem_of(fn)
  local ok, problem = pcall(scope.run, fn)
  assert.is_false(ok)
  return problem
end

describe("the harness", function()
  it("carries events in all three modes", function()
    local receiver = t.receiver()
    local client = t.client(receiver.port)
    client:binary({ id = "a", data = { n = 1 } }):expect(202)
    client:structured({ id = "b", data = t.raw "[1.50]" }):expect(202)
    client:batch(t.events(2)):expect(202)
    assert.same({ "a", "b", "1", "2" }, t.pluck(receiver.events, "id"))
    assert.same({ n = 1 }, receiver.events[1].data)
    t.contains(receiver.requests[2].body, "[1.50]")
  end)

  it("follows a receiver's script, on one connection", function()
    local receiver = t.receiver { 500, { status = 200, json = { a = 1 }, delay = 0.01 }, { close = true } }
    local connection = t.client(receiver.port):connect()
    connection:request(t.binary()):expect(500)
    assert.same({ a = 1 }, connection:request(t.binary()):json())
    assert.is_nil(connection:send(t.binary()):response_or_close())
    assert.same({ 1, 3, 1 }, { receiver.connections, #receiver.events, #receiver.accepted })
  end)

  it("holds requests, and comes back on the same port", function()
    local receiver = t.receiver { hang = true }
    local client = t.client(receiver.port)
    local connection = client:connect():send(t.binary())
    receiver:wait_for(1)
    receiver:release(418)
    connection:response():expect(418)

    receiver:stop()
    assert.same({ nil, "ECONNREFUSED" }, { client:try_connect() })
    receiver:start():respond(204)
    client:binary():expect(204)
  end)

  it("reads chunked, large and unframed bodies", function()
    local large = ("x"):rep(3e6)
    local client = t.client(t.receiver({
      { raw = "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\n\r\n" },
      { body = large },
      { raw = "HTTP/1.0 200 OK\r\n\r\nto the end", close = true },
    }).port)
    assert.equal("abc", client:get("/").body)
    assert.is_true(large == client:get("/").body)
    assert.equal("to the end", client:get("/").body)
  end)

  it("gives a program its input and environment, and keeps what it wrote", function()
    local result = t.run({ "sh", "-c", 'cat; echo "$A" >&2; exit 3' }, { stdin = "in", env = { A = 1 } })
    assert.same({ "in", "1\n", 3 }, { result.stdout, result.stderr, result.code })
  end)

  for name, case in pairs {
    ["a sanitizer's report"] = { "echo ==1==ERROR: LeakSanitizer: leaks >&2", "sanitizer" },
    ["a crash"] = { "ulimit -c 0; kill -SEGV $$", "SIGSEGV" },
  } do
    it("fails on " .. name .. ", even from a program that was waited for", function()
      local function test()
        t.run { "sh", "-c", case[1] }
      end
      t.contains(problem_of(test), case[2])
    end)
  end

  it("fails on a program that does not stop cleanly", function()
    local function test()
      t.spawn { "sleep", "60" }
    end
    t.contains(problem_of(test), "exited with 143")
  end)

  it("fails on an error in a receiver's script", function()
    local function test()
      t.client(t.receiver(function()
        error "in the script"
      end).port):binary()
    end
    t.contains(problem_of(test), "in the script")
  end)

  it("fails a busted run when clean-up fails, and removes its folders", function()
    local spec = t.temp_dir {
      ["a_spec.lua"] = [[
        local t = require "support"
        it("leaves a process", function() io.stderr:write(t.temp_dir()); t.spawn { "sleep", "60" } end)
        it("skips", function() t.skip_without "a thing" end)
        describe("a block", function()
          setup(function() t.spawn { "sleep", "61" } end)
          it("passes", function() end)
        end)
      ]],
    } .. "/a_spec.lua"
    local support = t.root .. "/spec/support/"
    local command = { "luajit", support .. "run.lua", "--output=" .. support .. "reporter.lua", spec }
    local result = t.run(command, { env = { CI = false } })
    assert.not_equal(0, result.code)
    t.contains(result.stdout, "[  FAILED  ] leaves a process")
    t.contains(result.stdout, "skipped: needs a thing\n[  SKIPPED ] skips")
    t.contains(result.stdout, "[       OK ] a block passes")
    t.contains(result.stdout, "sleep 61 exited with 143")
    assert.is_false(t.files.exists(result.stderr:match "^/%S+"))
    t.contains(t.run(command, { env = { CI = "true" } }).stdout, "[  FAILED  ] skips")
  end)
end)
