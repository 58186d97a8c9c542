-- A sink's order_by and affinity, on the virtual clock.

local test = require "weir.test"

local function source(options)
  return ([[
    local weir = require "weir"
    local options = { url = "http://out", retry = { base = "1s", jitter = false, attempts = 5 } }
    for name, value in pairs { %s } do options[name] = value end
    local out = weir.sink("out", options)
    weir.on("*", function(ev) out:send(ev, { after = ev.delay }) end)
  ]]):format(options)
end

local function load(options)
  return test.load { source = source(options or 'order_by = "key"') }
end

-- The letters of an id are its key.
local function send(p, ids)
  local events = {}
  for id in ids:gmatch "%S+" do
    events[#events + 1] = { type = "test", id = id, key = id:match "^%a+" }
  end
  assert.equal(202, p:batch(events).status)
end

local function arrived(p, pattern)
  local ids = {}
  for _, event in ipairs(p.sinks.out.events) do
    if event.id:find(pattern or "") then ids[#ids + 1] = event.id end
  end
  return table.concat(ids, " ")
end

-- A script that answers the event `id` with `status` so many times.
local function failing(id, status, times)
  return function(request)
    if request.events[1].id ~= id or times == 0 then return 202 end
    times = times - 1
    return status
  end
end

describe("with order_by", function()
  it("a key whose first event fails twice keeps its order, and holds up no other", function()
    local p = load()
    p.sinks.out:respond(failing("a1", 500, 2))
    send(p, "a1 b1 a2 b2 a3 b3")
    assert.equal("b1 b2 b3", arrived(p))
    p:advance "3s"
    assert.equal("b1 b2 b3 a1 a2 a3", arrived(p))
  end)

  it("each key has one event in flight, and events without the attribute do not wait", function()
    local p = load()
    p.sinks.out:respond { delay = "1s" }
    send(p, "a1 a2 b1 b2 1 2 3")
    assert.equal(5, #p.sinks.out.requests)
    p:advance "1s"
    assert.equal(7, #p.sinks.out.requests)
  end)

  it("several attributes make one key", function()
    local p = load 'order_by = { "key", "subject" }'
    p.sinks.out:respond { delay = "1s" }
    for _, subject in ipairs { "x", "y", "x" } do
      p:send { type = "test", key = "a", subject = subject }
    end
    assert.equal(2, #p.sinks.out.requests)
  end)

  it("a stuck key with a long backlog blocks no other", function()
    local p = load 'order_by = "key", concurrency = 1'
    p.sinks.out:respond(failing("a1", 500, 1))
    local ids = {}
    for i = 1, 1500 do
      ids[i] = "a" .. i
    end
    send(p, table.concat(ids, " ") .. " b1")
    assert.equal("b1", arrived(p))
    p:advance "1s"
    assert.equal(table.concat(ids, " "), arrived(p, "a"))
  end)

  it("a dead letter frees its key, and its replay joins the end of the line", function()
    local p = load()
    p.sinks.out:respond { 400, 500, 202 }
    send(p, "a1 a2 a3")
    assert.equal(1, p:replay "out")
    p:advance "1s"
    assert.equal("a2 a3 a1", arrived(p))
  end)

  it("an event that on_failure drops frees its key", function()
    local p = load 'order_by = "key", on_failure = function() return weir.drop "stale" end'
    p.sinks.out:respond(failing("a1", 500, 1))
    send(p, "a1 a2")
    assert.equal("a2", arrived(p))
  end)

  it("a delayed event holds back those committed after it", function()
    local p = load()
    p:send { type = "test", id = "a1", key = "a", delay = "10s" }
    send(p, "a2 b1")
    assert.equal("b1", arrived(p))
    p:advance "10s"
    assert.equal("b1 a1 a2", arrived(p))
  end)

  it("order holds across an outage, a restart and a reload", function()
    local p = load 'order_by = "key", retry = {}'
    p.sinks.out:respond { error = "connection refused" }
    send(p, "a1 b1 a2")
    p:advance "1m"
    p:restart()
    send(p, "b2 a3")
    assert(p:reload { source = source 'order_by = "key", url = "http://moved"' })
    p.sinks.out:respond(202)
    p:advance "10m"
    assert.same({ "a1 a2 a3", "b1 b2" }, { arrived(p, "a"), arrived(p, "b") })
  end)

  it("a batch has one event of each key, and a member that fails holds only its own key", function()
    local p = load 'order_by = "key", batch = true'
    p.sinks.out:respond { { statuses = { 500, 202 } }, 202 }
    send(p, "a1 b1 a2 b2 a3")
    p:advance "500ms"
    assert.same({ "b1 b2", 2 }, { arrived(p), #p.sinks.out.requests[1].events })
    p:advance "2s"
    assert.same({ "b1 b2 a1 a2 a3", 5 }, { arrived(p), #p.sinks.out.requests })
  end)
end)

describe("a sink with several URLs", function()
  local THREE = 'url = { "http://u1", "http://u2", "http://u3" }'

  -- Sends two events for each of 300 keys, and returns each key's one URL.
  local function homes(options)
    local p, events, home = load(options .. ', affinity = "key"'), {}, {}
    for i = 1, 600 do
      events[i] = { type = "test", key = "k" .. i % 300 }
    end
    p:batch(events)
    p:advance "1s"
    assert.equal(600, #p.sinks.out.events)
    for _, request in ipairs(p.sinks.out.requests) do
      for _, event in ipairs(request.events) do
        home[event.key] = home[event.key] or request.url:match "u%d"
        assert.equal(home[event.key], request.url:match "u%d")
      end
    end
    return home
  end

  it("takes them in turn for events without an affinity", function()
    local p, counts = load(THREE .. ', affinity = "key"'), {}
    send(p, "1 2 3 4 5 6")
    for _, request in ipairs(p.sinks.out.requests) do
      local name = request.url:match "u%d"
      counts[name] = (counts[name] or 0) + 1
    end
    assert.same({ u1 = 2, u2 = 2, u3 = 2 }, counts)
  end)

  it("sends equal values to one URL, whatever the list's order, and in batches too", function()
    local home = homes(THREE)
    assert.same(home, homes 'url = { "http://u3", "http://u1", "http://u2" }')
    assert.same(home, homes(THREE .. ", batch = true"))
  end)

  it("moves only a new URL's share of the keys", function()
    local before, moved = homes(THREE), 0
    for key, url in pairs(homes 'url = { "http://u1", "http://u2", "http://u3", "http://u4" }') do
      if url ~= before[key] then
        assert.equal("u4", url)
        moved = moved + 1
      end
    end
    assert.is_true(moved > 50 and moved < 100, moved)
  end)

  it("still opens its breaker when every URL is down", function()
    local p = load(THREE .. ', affinity = "key", retry = {}')
    p.sinks.out:respond { error = "connection refused" }
    send(p, "a b c d e f g h i j k l")
    p:advance "5s"
    assert.is_table(p:logged "the breaker is open")
  end)

  it("keeps a key waiting for its own URL while that is down, and the other URLs go on", function()
    local home, p = homes(THREE), load(THREE .. ', affinity = "key", retry = {}')
    p.sinks.out:respond(function(request)
      return request.url:find "u1" and { error = "connection refused" } or 202
    end)
    local healthy = 0
    for _, wanted in ipairs { true, false } do
      for key, url in pairs(home) do
        if (url == "u1") == wanted then p:send { type = "test", key = key } end
        if not wanted and url ~= "u1" then healthy = healthy + 1 end
      end
      p:advance "1m"
    end
    assert.equal(healthy, #p.sinks.out.events)
    p.sinks.out:respond(202)
    p:advance "10m"
    assert.equal(300, #p.sinks.out.events)
    for _, request in ipairs(p.sinks.out.requests) do
      assert.equal(home[request.events[1].key], request.url:match "u%d")
    end
  end)
end)
