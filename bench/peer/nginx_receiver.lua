-- Counts events without parsing them, since it shares a core with the load generator.

local ffi = require "ffi"
ffi.cdef "const char *memmem(const char *text, size_t length, const char *part, size_t part_length);"

local MARK = '"specversion"'
local receiver, count = {}, 0

local function count_marks(text)
  local at = ffi.cast("const char *", text)
  local finish, found = at + #text, 0
  while true do
    at = ffi.C.memmem(at, finish - at, MARK, #MARK)
    if at == nil then return found end
    at, found = at + #MARK, found + 1
  end
end

function receiver.take()
  ngx.req.read_body()
  count = count + (ngx.var.http_ce_id and 1 or count_marks(ngx.req.get_body_data()))
  ngx.status = 202
  ngx.header["Content-Length"] = 0
end

function receiver.tell()
  ngx.print(count)
end

return receiver
