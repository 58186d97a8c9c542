local test = require "weir.test"

describe("enrich from a service", function()
  local p, crm
  before_each(function()
    p = test.load("pipeline.lua", { env = { CRM_URL = "http://crm", ORDERS_URL = "http://orders" } })
    crm =
      p.services.crm:respond { json = { name = "Example Ltd", tier = "gold", email = "buyer@example.com" } }
  end)

  local function order(customer_id)
    return p:send { type = "shop.order.placed", data = { customer_id = customer_id } }
  end

  it("adds the customer's name and tier, and nothing else", function()
    assert.equal(202, order("c-17").status)
    assert.equal("/customers/c-17", crm.requests[1].path)
    assert.same({ name = "Example Ltd", tier = "gold" }, p.sinks.orders.events[1].data.customer)
  end)

  it("asks about a customer once in ten minutes, also across a reload", function()
    order "c-17"
    p:advance "9m"
    assert(p:reload())
    order "c-17"
    assert.equal(1, #crm.requests)
    p:advance "2m"
    order "c-17"
    assert.equal(2, #crm.requests)
  end)

  it("rejects an unknown customer, and remembers that only briefly", function()
    crm:respond { 404, { json = { name = "New Ltd" } } }
    assert.same({ 422, 422 }, { order("c-99").status, order("c-99").status })
    p:advance "31s"
    assert.equal(202, order("c-99").status)
  end)

  it("has the sender try again while the service fails, unless the customer is cached", function()
    order "c-17"
    for _, failure in ipairs { 500, { timeout = true }, { body = "<html>" } } do
      crm:respond(failure)
      assert.same({ 202, 503 }, { order("c-17").status, order("c-18").status })
    end
  end)

  it("rejects an order with no valid customer id, and asks nobody", function()
    assert.same({ 422, 422 }, { order(nil).status, order("..").status })
    assert.equal(0, #crm.requests)
  end)
end)
