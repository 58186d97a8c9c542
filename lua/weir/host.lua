-- weir.host: the functions that a program which embeds weir offers. One that it lacks is nil.
local native = require "weir.native"

return setmetatable({}, {
  __index = function(host, name)
    if type(name) ~= "string" or not native.host_has_function(name) then return nil end
    host[name] = function(value)
      return (native.host_call(name, value))
    end
    return host[name]
  end,
})
