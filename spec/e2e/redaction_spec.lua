-- What a script removes reaches neither the disk, nor the log, nor anyone else.

local t = require "support"

local SECRET, KEPT = "4111-secret-1111", "kept-in-plain-sight"

local PIPELINE = [[
  weir.config { dedupe = "1h" }
  local inside = weir.blobs("inside", { url = weir.env "INSIDE" })
  local outside = weir.blobs("outside", { dir = "blobs", url = "http://gw.test/blobs" })
  local out = weir.sink("out", { url = weir.env "OUT", claim_check = { store = outside, over = "1KB" } })
  local refusing = weir.sink("refusing", { url = weir.env "REFUSING" })

  weir.before("crm.*", function(ev)
    assert(inside:load(ev))
    ev.dataref = nil
    if ev.subject == "early" then
      out:send(ev)
      weir.emit(ev)
      error "half way"
    end
    ev.card = nil
    if ev.subject == "by path" then ev:set("customer.card", nil) else ev.data.customer.card = "****" end
  end)
  weir.on("crm.*", function(ev)
    out:send(ev)
    refusing:send(ev)
    weir.emit(ev:child { type = "audit", data = ev.data })
    if ev.subject == "late" then error "half way" end
  end)
  weir.on("audit", out)
  weir.join("open", { by = "id", within = "1h", collect = "crm.*", complete = function() end })
]]

it("no byte of a redacted value is stored, logged or sent, also when the script throws half way", function()
  local inside, out, refusing = t.receiver(), t.receiver(), t.receiver(400)
  local env = { INSIDE = inside, OUT = out, REFUSING = refusing }
  local server = t.start(PIPELINE, { env = env, flags = { ["log-level"] = "debug" } })
  local seen = { answers = "", disk = "", deliveries = "" }

  for subject, status in pairs { ["by path"] = 202, ["by table"] = 202, early = 500, late = 500 } do
    for _, size in ipairs { 1, 200 } do
      local data = { customer = { card = SECRET, note = KEPT:rep(size) } }
      inside:respond { status = 200, json = data }
      local inline = { type = "crm.updated", subject = subject, card = SECRET, data = data }
      local referenced = {
        type = "crm.updated",
        subject = subject,
        datacontenttype = "application/json",
        dataref = inside.url .. "/a",
      }
      for _, request in ipairs { t.binary(inline), t.batch { inline }, t.structured(referenced) } do
        seen.answers = seen.answers .. server:request(request):expect(status).body
      end
    end
  end
  out:wait_for(24)
  server:wait_for_counts("refusing", { dead = 12 })
  server:kill()

  seen.log = server:log()
  for _, path in ipairs(t.files.list(server.data_dir)) do
    seen.disk = seen.disk .. t.files.read(path)
  end
  for _, receiver in ipairs { out, refusing } do
    for _, request in ipairs(receiver.requests) do
      seen.deliveries = seen.deliveries .. t.json.encode(request.headers) .. request.body
    end
  end
  for place, text in pairs(seen) do
    assert(not text:find(SECRET, 1, true), "the value is in the " .. place)
  end
  t.contains(seen.disk, KEPT)
  t.contains(seen.deliveries, KEPT)
  t.contains(seen.log, "half way")
  assert.equal(12, #t.files.list(server.data_dir .. "/blobs"))
end)
