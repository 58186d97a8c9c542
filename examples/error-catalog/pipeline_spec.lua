local test = require "weir.test"

describe("the error catalog", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", { env = { ORDERS_URL = "http://orders", TRIAGE_URL = "http://triage" } })
  end)

  local function order_meets(answers)
    p.sinks.orders:respond(answers)
    assert.equal(202, p:send({ type = "shop.order.placed", data = { sku = "A1" } }).status)
    p:advance "1h"
    return p.sinks.triage.events[1]
  end

  local function failure(status, id)
    return { status = status, headers = { ["x-error-id"] = id } }
  end

  it("dead-letters with the catalog's reason", function()
    local letter = order_meets(failure(409, "E1042"))
    assert.equal("out of stock", letter.errorreason)
    assert.same({ "E1042", "warehouse", "A1" }, { letter.errorid, letter.errorteam, letter.data.sku })
    assert.equal(1, #p.sinks.orders.attempts)
  end)

  it("waits for an error that may pass", function()
    assert.is_nil(order_meets { failure(423, "E3007"), 202 })
    local first, second = unpack(p.sinks.orders.attempts)
    assert.same({ 300, "delivered" }, { second.time - first.time, second.outcome })
  end)

  it("gives up on one that does not", function()
    assert.equal("accounts", order_meets(failure(423, "E3007")).errorteam)
    assert.equal(4, #p.sinks.orders.attempts)
  end)

  it("passes on the id of an error that it does not know", function()
    local letter = order_meets(failure(400, "E9999"))
    assert.equal("E9999", letter.errorid)
    assert.is_nil(letter.errorreason)
  end)

  it("leaves an outage to the usual retries", function()
    assert.is_nil(order_meets { { error = "connection refused" }, 202 })
    assert.equal(1, #p.sinks.orders.events)
    assert.is_nil(p:logged "on_failure")
  end)
end)
