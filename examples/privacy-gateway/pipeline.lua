local weir = require "weir"

local inside = weir.blobs("inside", { url = weir.env "INSIDE_BLOBS_URL" })
local outside = weir.blobs("outside", {
  dir = "blobs",
  url = weir.env("OUTSIDE_BLOBS_URL", "http://127.0.0.1:8080/blobs"),
  token = weir.secret "BLOB_TOKEN",
})
local partner = weir.sink("partner", {
  url = weir.env "PARTNER_URL",
  claim_check = { store = outside, over = "64KB" },
})

local PRIVATE = { email = true, phone = true, iban = true }

local function redact(value)
  if type(value) ~= "table" then return end
  for key, member in pairs(value) do
    if PRIVATE[key] then
      value[key] = nil
    else
      redact(member)
    end
  end
end

weir.on("crm.*", function(ev)
  local ok, err, retryable = inside:load(ev)
  if not ok then return retryable and weir.retry("5s", err) or weir.reject(422, err) end
  if type(ev.data) ~= "table" then return weir.reject(415, "only JSON objects and arrays can be redacted") end

  redact(ev.data)
  ev.dataref = nil -- It leads to the data as it was.
  partner:send(ev)
end)
