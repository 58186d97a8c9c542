local test = require "weir.test"

local function load(dialect)
  return test.load("pipeline.lua", { env = { DIALECT = dialect, OUT_URL = "http://out" } })
end

local function order(id, total)
  return {
    specversion = "1.0",
    id = id,
    source = "/shop",
    type = "shop.order.placed",
    data = { total = total },
  }
end

local function ids(events)
  local list = {}
  for i, ev in ipairs(events) do
    list[i] = ev.id
  end
  return table.concat(list)
end

describe("as a receiver", function()
  local MIXED = { order("a", 1), order("b", 0), order("c", 1), { id = "d" } }
  local p
  before_each(function()
    p = load "result"
  end)

  it("answers with a result for each id, and takes the good events", function()
    local answer = p:post("/result", {}, { events = MIXED })
    assert.equal(200, answer.status)
    assert.same({
      a = { status = 200, message = "accepted" },
      b = { status = 422, message = "total must be positive" },
      c = { status = 200, message = "accepted" },
      d = { status = 400, message = "not a valid order" },
    }, answer:json().result)
    p:advance "1s"
    assert.equal("ac", ids(p.sinks.out.requests[1]:json().events))
  end)

  it("answers with a header for each id", function()
    local headers = p:post("/by-id", {}, MIXED).headers
    assert.same({ "200", "422", "400" }, { headers["ce-a"], headers["ce-b"], headers["ce-d"] })
  end)

  it("answers with a header for each status", function()
    local headers = p:post("/by-status", {}, MIXED).headers
    assert.same({ "a,c", "b" }, { headers["ce-status-200"], headers["ce-status-422"] })
  end)

  it("does not say 200 when every event failed", function()
    assert.equal(422, p:post("/by-id", {}, { order("a", 0) }).status)
  end)

  it("refuses a request that it could not answer", function()
    assert.equal(400, p:post("/result", {}, { events = { order("a", 1), order("a", 2) } }).status)
    assert.equal(400, p:post("/result", {}, MIXED).status)
    assert.equal(400, p:post("/by-id", {}, { order("a b", 1) }).status)
    assert.equal(400, p:post("/by-status", {}, { order("a,b", 1) }).status)
    assert.equal(400, p:post("/by-status", {}, "[1, null]").status)
  end)
end)

describe("as a sender", function()
  -- In each, a is taken, b must wait, c is refused, and d is not mentioned.
  for dialect, answer in pairs {
    result = { json = { result = { a = { status = 200 }, b = { status = 503 }, c = { status = 400 } } } },
    ["by-id"] = { headers = { ["ce-a"] = "200", ["ce-b"] = "503", ["ce-c"] = "400" } },
    ["by-status"] = {
      headers = { ["ce-status-200"] = "x, a", ["ce-status-503"] = "b", ["ce-status-400"] = "c" },
    },
  } do
    it("settles each event by an answer in the dialect " .. dialect, function()
      local p = load(dialect)
      p.sinks.out:respond(answer)
      p:post("/by-id", {}, { order("a", 1), order("b", 1), order("c", 1), order("d", 1) })
      p:advance "50ms"
      local body, outcomes = p.sinks.out.requests[1]:json(), {}
      assert.equal("abcd", ids(dialect == "result" and body.events or body))
      for _, attempt in ipairs(p.sinks.out.attempts) do
        outcomes[attempt.event.id] = attempt.outcome
      end
      assert.same({ a = "delivered", b = "retry", c = "dead", d = "retry" }, outcomes)
    end)
  end

  it("keeps equal ids in separate requests", function()
    local p = load "by-id"
    p.sinks.out:respond { headers = { ["ce-a"] = "200" } }
    p:post("/by-id", {}, { order("a", 1) })
    p:post("/by-id", {}, { order("a", 2) })
    p:advance "1s"
    assert.same({ 2, 2 }, { #p.sinks.out.requests, #p.sinks.out.events })
  end)
end)
