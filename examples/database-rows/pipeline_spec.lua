local test = require "weir.test"

describe("database rows", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", { env = { ROWS_URL = "http://rows" } })
  end)

  local function send(rows)
    local result = p:send { id = "export-1", type = "db.query.result", data = { table = "t", rows = rows } }
    p:advance "1m"
    return result
  end

  it("become one event each", function()
    assert.equal(202, send({ { id = 7, plan = "gold" }, { id = 1767225600123456, plan = test.null } }).status)
    local first, second = unpack(p.sinks.rows.events)
    assert.same({ "db.row", "t/7", "export-1" }, { first.type, first.subject, first.causationid })
    assert.equal("gold", first.data.plan)
    assert.equal("t/1767225600123456", second.subject)
    assert.equal(test.null, second.data.plan)
  end)

  it("are retried and dead-lettered one by one", function()
    p.sinks.rows:respond { { statuses = { 202, 500, 422 } }, 202 }
    send { { id = 1 }, { id = 2 }, { id = 3 } }
    local again = p.sinks.rows.requests[2].events
    assert.same({ 1, "t/2" }, { #again, again[1].subject })
    assert.same({ 1, "t/3" }, { #p.dead, p.dead[1].subject })
  end)

  it("are all refused when one has no id, and can then be sent again", function()
    assert.equal(422, send({ { id = 1 }, { plan = "gold" } }).status)
    assert.equal(0, #p.sinks.rows.events)
    assert.equal(202, send({ { id = 1 }, { id = 2 } }).status)
    assert.equal(2, #p.sinks.rows.events)
  end)

  it("are not delivered again when their result is repeated", function()
    send { { id = 1 } }
    assert.equal(202, send({ { id = 1 } }).status)
    assert.equal(1, #p.sinks.rows.events)
  end)
end)
