local test = require "weir.test"

describe("the privacy gateway", function()
  local p
  before_each(function()
    local env = { INSIDE_BLOBS_URL = "http://inside/files", PARTNER_URL = "http://partner", BLOB_TOKEN = "t" }
    p = test.load("pipeline.lua", { env = env })
  end)

  local function send(dataref, content_type)
    return p:send {
      type = "crm.export",
      datacontenttype = content_type or "application/json",
      dataref = dataref,
    }
  end

  it("passes a small payload on in the event, redacted, and without its old reference", function()
    send(p.blobs.inside:put '{"rows":[{"id":9007199254740993,"email":"a@example.com"}],"iban":"DE02"}')
    local event = p.sinks.partner.events[1]
    assert.equal('{"rows":[{"id":9007199254740993}]}', event.raw)
    assert.is_nil(event.dataref)
  end)

  it("passes a large one on by a reference to its own store", function()
    local notes = ("x"):rep(70000)
    send(p.blobs.inside:put('{"phone":"555","notes":"' .. notes .. '"}'))
    local event = p.sinks.partner.events[1]
    assert.is_nil(event.data)
    assert.equal('{"notes":"' .. notes .. '"}', p.blobs.outside:get(event.dataref))
  end)

  it("refuses a reference to anywhere else, and data that it cannot redact", function()
    assert.equal(422, send("http://inside/files/../payroll").status)
    assert.equal(415, send(p.blobs.inside:put "email: a@example.com", "text/plain").status)
    assert.equal(0, #p.sinks.partner.events)
  end)
end)
