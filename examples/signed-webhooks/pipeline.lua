local weir = require "weir"

weir.config { dedupe = "3d" }

weir.webhook("/github", { verify = weir.verify.github(weir.secret "GITHUB_KEY") }, function(req)
  local kind, id = req.headers["x-github-event"], req.headers["x-github-delivery"]
  if not (kind and id) then return weir.reject(400, "X-GitHub-Event and X-GitHub-Delivery are needed") end
  if kind == "ping" then return weir.drop "a ping" end

  -- A hook can be set to send its JSON inside a form.
  local is_form = req.body:find "^payload="
  local payload = is_form and weir.json.decode(req:form().payload) or req:json()
  return {
    id = id,
    source = "https://github.com",
    type = "com.github." .. kind,
    subject = payload.repository and payload.repository.full_name,
    data = payload,
  }
end)

weir.webhook("/stripe", { verify = weir.verify.stripe(weir.secret "STRIPE_KEY") }, function(req)
  local event = req:json()
  return {
    id = event.id,
    source = "https://stripe.com",
    type = "com.stripe." .. event.type,
    subject = event.data.object.id,
    data = event.data.object,
  }
end)

local events = weir.sink("events", {
  url = weir.env "EVENTS_URL",
  -- The signature covers the body, so the attributes go there too.
  mode = "structured",
  sign = weir.sign.standard(weir.secret "EVENTS_KEY"),
})

weir.on("*", events)
