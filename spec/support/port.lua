-- Ports that no other test can take.

local scope = require "support.scope"
local uv = require "luv"

---A port that refuses connections until a server is told to listen on it, and again after that server.
---A socket that is bound but does not listen keeps the system from handing it out meanwhile.
---@return integer
return function()
  local holder = uv.new_tcp()
  assert(holder:bind("127.0.0.1", 0))
  scope.own {
    dispose = function()
      holder:close()
    end,
  }
  return assert(holder:getsockname()).port
end
