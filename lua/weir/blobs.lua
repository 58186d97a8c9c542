-- weir.blobs
local declaration = require "weir.declaration"
local environment = require "weir.environment"
local http = require "weir.http"
local native = require "weir.native"
local options = require "weir.options"
local vm = require "weir.vm"

---A word that goes into URLs and signatures.
---@type weir.internal.Rule
local function word(value, what)
  local text = options.text(value, what)
  if environment.is_stand_in(text) then return "stub" end
  if text:find "[%c /]" then vm.fail("%s must not hold spaces, slashes or control characters", what) end
  return text
end

---@type weir.internal.Fields
local fields = {
  dir = options.text,
  url = http.url,
  ttl = { options.duration "1s", default = "7d" },
  token = http.bearer_token,
  headers = http.headers,
  tls = http.tls,
  s3 = options.record {
    endpoint = http.url,
    bucket = { word, required = true },
    region = { word, default = "us-east-1" },
    access_key = { word, required = true },
    secret_key = { options.text, required = true },
    session_token = http.bearer_token,
    presign = { options.boolean, default = true },
    virtual_host = options.boolean,
  },
}

---@param given table
---@param names string[]
---@param kind string
---@param subject string
local function refuse_options(given, names, kind, subject)
  for _, name in ipairs(names) do
    if given[name] then vm.fail("%s: %s does not go with %s", subject, name, kind) end
  end
end

---Without an endpoint it is Amazon's, which wants the bucket in the host's name.
---@param s3 table
---@param what string
---@return weir.internal.Url
local function bucket_url(s3, what)
  local endpoint = s3.endpoint and s3.endpoint.text or ("https://s3.%s.amazonaws.com"):format(s3.region)
  local virtual_host = s3.virtual_host
  if virtual_host == nil then virtual_host = not s3.endpoint and not s3.bucket:find(".", 1, true) end
  local base, problem = native.s3_base(endpoint, s3.bucket, virtual_host)
  return http.url(base or vm.fail("%s: %s", what, problem), what)
end

---The same text for "a", "./a/" and "b/../a".
---@param path string
local function plain_path(path)
  local steps = {}
  for step in path:gmatch "[^/]+" do
    if step == ".." and (steps[#steps] or "..") ~= ".." then
      steps[#steps] = nil
    elseif step ~= "." then
      steps[#steps + 1] = step
    end
  end
  return path:match "^/?" .. table.concat(steps, "/")
end

---@param spec table
---@param subject string
local function check_directory(spec, subject)
  if spec.dir:find "%z" then vm.fail("%s: dir is not a file name", subject) end
  declaration.claim("blob directory", plain_path(spec.dir), subject .. ": a store in this dir")
  if not spec.url.stand_in then
    declaration.claim("blob path", (spec.url.path:gsub("/+$", "")), subject .. ": a store at this path")
  end
  if native.queue.shared then
    native.weir.log.warn(
      subject
        .. " is a directory, but the queue is shared: other processes need the same directory, or use s3"
    )
  end
end

---@param name string
---@param given table
return function(name, given)
  local subject = declaration.named("blobs", name)
  local spec = options.check(given, fields, subject)
  if spec.s3 then
    refuse_options(given, { "dir", "url", "token", "headers" }, "s3", subject)
    spec.url = bucket_url(spec.s3, subject .. ": s3")
  elseif not spec.url then
    vm.fail("%s: url is required, as the address that references lie under, unless there is s3", subject)
  elseif spec.url.text ~= spec.url.plain then
    vm.fail("%s: url must not have a query", subject)
  elseif spec.dir then
    refuse_options(given, { "headers", "tls" }, "dir", subject)
    check_directory(spec, subject)
  else
    refuse_options(given, { "ttl", "token" }, "a store that has only a url", subject)
  end
  http.finish(spec, { spec.url }, subject)
  declaration.add("blobs", name, spec)
  return declaration.object("blobs", spec, { offload = native.offload, load = native.load })
end
