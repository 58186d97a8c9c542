-- A sink's replies need room in @pipeline, and the pipeline's outputs need room in that sink.

local test = require "weir.test"

local MB = ("x"):rep(1024 * 1024)

-- With the memory queue, @pipeline holds 64MB. One emit may overfill it, since an empty backlog admits any.
local FILL = [[
  weir.config { limits = { cpu = "1m" } }
  weir.on("fill", function(ev)
    for i = 1, 65 do
      weir.emit({ type = "heavy", id = "heavy" .. i, datacontenttype = "text/plain", data = ev.data }, { after = "1m" })
    end
  end)
  weir.on("heavy", function(ev) first:send { type = "light", id = ev.id } end)
  weir.on("question", first)
  weir.on("answer", weir.sink("answers", { url = "http://answers" }))
]]

---Loads the pipeline with these sinks, and fills @pipeline with events that are due in a minute.
local function load(sinks)
  local p = test.load { source = 'local weir = require "weir"\n' .. sinks .. FILL }
  assert.equal(
    202,
    p:send({ type = "fill", datacontenttype = "text/plain", raw = MB }, { mode = "binary" }).status
  )
  return p
end

local function reply_to(type, reply_type)
  return function(request)
    return request.events[1].type == type and { reply = { type = reply_type } } or 202
  end
end

local function backlogs(p)
  local counts = {}
  for name, shown in pairs(p:status()) do
    counts[name] = shown.backlog > 0 and shown.backlog or nil
  end
  return counts
end

describe("a full sink and a full @pipeline", function()
  it("do not wait for each other", function()
    local p =
      load [[ local first = weir.sink("first", { url = "http://first", max_backlog = 1, replies = true }) ]]
    p.sinks.first:respond(reply_to("question", "answer"))
    assert.equal(202, p:send({ type = "question" }).status)
    assert.equal(429, p:send({ type = "question" }).status)
    assert.same({ first = 1, ["@pipeline"] = 65 }, backlogs(p))
    assert.is_table(p:logged "its replies wait for room in @pipeline")

    p:advance "10m"
    assert.same({}, backlogs(p))
    assert.same({ 66, 1, 0 }, { #p.sinks.first.requests, #p.sinks.answers.events, #p.dead })
    p:close()
  end)

  it("do not when the sink waits by way of another", function()
    local p = load [[
      local second = weir.sink("second", { url = "http://second", max_backlog = 1, replies = true })
      local first = weir.sink("first", { url = "http://first", max_backlog = 1, replies = second })
    ]]
    p.sinks.first:respond(reply_to("question", "relayed"))
    p.sinks.second:respond(reply_to("relayed", "answer"))
    assert.equal(202, p:send({ type = "question" }).status)
    assert.equal(202, p:send({ type = "question" }).status)
    assert.same({ first = 1, second = 1, ["@pipeline"] = 65 }, backlogs(p))

    p:advance "10m"
    assert.same({}, backlogs(p))
    assert.same({ 67, 2, 0 }, { #p.sinks.first.requests, #p.sinks.answers.events, #p.dead })
    p:close()
  end)

  it("keep their limits when the sink only waits for its receiver", function()
    local p =
      load [[ local first = weir.sink("first", { url = "http://first", max_backlog = 1, replies = true }) ]]
    p.sinks.first:respond(503)
    assert.equal(202, p:send({ type = "question" }).status)
    p:advance "61s"
    assert.same({ first = 1, ["@pipeline"] = 65 }, backlogs(p))
    p:close()
  end)
end)
