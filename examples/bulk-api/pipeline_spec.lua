local test = require "weir.test"

describe("the bulk API", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", { env = { SEARCH_URL = "http://search", SEARCH_KEY = "key" } })
  end)

  local function order(id, tenant)
    return { id = id, source = "/shop", type = "shop.order.placed", tenant = tenant, data = { total = 20 } }
  end

  local function answer(...)
    local items = {}
    for i, status in ipairs { ... } do
      items[i] = { index = { status = status, error = status == 400 and { reason = "bad" } or nil } }
    end
    return { status = 200, json = { items = items } }
  end

  it("gets two lines for each event, whatever the layout of its data", function()
    p.sinks.search:respond(answer(201))
    local indented = order("1", "north")
    indented.data, indented.raw = nil, '{\r\n"lines": [\n1.50]}'
    indented.datacontenttype = "application/json"
    p:send(indented)
    p:advance "1s"
    local request = p.sinks.search.requests[1]
    local action, document = request.body:match "^([^\n]*)\n([^\n]*)\n$"
    assert.equal('{"index":{"_id":"/shop 1"}}', action)
    assert.same({ lines = { 1.5 } }, test.json.decode(document).data)
    assert.equal("ApiKey key", request.headers.authorization)
  end)

  it("gets each tenant's events at its own index", function()
    p.sinks.search:respond(answer(201, 201))
    local result =
      p:batch { order("1", "north"), order("2", "south"), order("3", "north"), order("4", "../x") }
    assert.equal(422, result.statuses[4].status)
    p:advance "1s"
    local lines = {}
    for _, request in ipairs(p.sinks.search.requests) do
      lines[request.path] = select(2, request.body:gsub("\n", ""))
    end
    assert.same({ ["/orders-north/_bulk"] = 4, ["/orders-south/_bulk"] = 2 }, lines)
  end)

  it("gets again only what it was too busy for, and what it refused is a dead letter", function()
    p.sinks.search:respond { answer(201, 429, 400), answer(201) }
    p:batch { order("1", "north"), order("2", "north"), order("3", "north") }
    p:advance "1m"
    assert.equal(2, #p.sinks.search.requests)
    assert.matches('^{"index":{"_id":"/shop 2"}}\n[^\n]*\n$', p.sinks.search.requests[2].body)
    assert.equal(1, #p.dead)
    assert.same(
      { "3", 400, "YmFk" },
      { p.dead[1].id, p.dead[1].knativeerrorcode, p.dead[1].knativeerrordata }
    )
  end)
end)
