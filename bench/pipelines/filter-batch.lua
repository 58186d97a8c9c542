local weir = require "weir"

weir.on("com.example.order.created", function(ev)
  ev.region = "eu"
  weir.reply(ev)
end)

weir.otherwise(function()
  return weir.drop "a draft"
end)
