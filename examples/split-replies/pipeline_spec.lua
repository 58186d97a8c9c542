local test = require "weir.test"

describe("split into replies", function()
  local p
  before_each(function()
    p = test.load "pipeline.lua"
  end)

  local function send(lines)
    return p:send { id = "order-1", source = "/shop", type = "shop.order.placed", data = { lines = lines } }
  end

  it("answers with an event for each line", function()
    local result = send { { sku = "A", quantity = 1 }, { sku = "B", quantity = 3 } }
    assert.equal(200, result.status)
    assert.equal(2, #result.replies)
    assert.equal("B", result.replies[2].subject)
    assert.equal(3, result.replies[2].data.quantity)
    assert.equal("order-1", result.replies[2].causationid)
  end)

  it("gives the same ids when an order is sent again", function()
    assert.equal(send({ { sku = "A" } }).replies[1].id, send({ { sku = "A" } }).replies[1].id)
  end)

  it("gives no reply at all when one line is wrong", function()
    local result = send { { sku = "A" }, { quantity = 3 } }
    assert.equal(422, result.status)
    assert.equal(0, #result.replies)
  end)
end)
