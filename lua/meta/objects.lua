---@meta _
-- The objects that pipelines work with.

---@class weir.Null

---Prints as "[secret]", and `..` with it gives a secret. It serves as a URL, a header's value or a key.
---@class weir.Secret
---@operator concat(string|number|weir.Secret): weir.Secret
local Secret = {}

---@return string
function Secret:reveal() end

---@alias weir.Text string|weir.Secret

-- Events -----------------------------------------------------------------------------------------------

---"customer.tier", "items[1].sku" (from 1), or a list of keys and positions.
---@alias weir.Path string|(string|integer)[]

---Attributes and extensions are its fields; assigning nil removes one. It lasts until its transaction ends.
---@class weir.Event
---@field id string
---@field source string
---@field type string
---@field specversion string
---@field time? string RFC 3339, as it was spelled.
---@field subject? string
---@field datacontenttype? string
---@field dataschema? string
---@field dataref? string
---@field data any For JSON, a value to edit in place or assign; otherwise the bytes; nil without data.
---@field raw? string The data's bytes as they would be sent.
---@field request_path? string Where the event, or its ancestor, was posted. Read only.
---@field [string] any
local Event = {}

---Reads JSON data without building all its tables. A table that it returns is a copy.
---@param path weir.Path
---@param default? any For a missing or null value.
---@return any
function Event:get(path, default) end

---Edits JSON data, and creates missing objects. Nil removes.
---@param path weir.Path
---@param value any
function Event:set(path, value) end

---Also reaches an extension that has the name of a method.
---@param name string
---@return string|integer|boolean|nil
function Event:attr(name) end

---@param name string
---@param value string|number|boolean|nil
function Event:set_attr(name, value) end

---All attributes and extensions.
---@return table<string, any>
function Event:attrs() end

---@return weir.Event
---@nodiscard
function Event:clone() end

---A new event caused by this one, with an id that is the same when the parent is sent again. It inherits
---`source`, `traceparent`, `tracestate`, `partitionkey` and `correlationid`, and gets a `causationid`.
---@param fields weir.EventFields
---@param key? string|number What tells it from its siblings. Default: its position among them.
---@return weir.Event
---@nodiscard
function Event:child(fields, key) end

---Any other field is an extension.
---@class weir.EventFields
---@field type string
---@field id? string|number
---@field source? string
---@field time? string
---@field subject? string|number
---@field datacontenttype? string
---@field dataschema? string
---@field data? any JSON, unless it is a string and the content type is another.
---@field raw? string The data's bytes, in place of `data`.
---@field [string] any

---An output checks and copies it at the call.
---@alias weir.Output weir.Event|weir.EventFields

-- Sinks ------------------------------------------------------------------------------------------------

---A list repeats its name.
---@alias weir.Form table<string, weir.Text|number|boolean|(weir.Text|number)[]>

---@alias weir.Headers table<string, weir.Text|number>

---@class (exact) weir.SendOptions
---@field after? weir.Duration
---@field path? string Added under the sink's URL, which it cannot leave.
---@field query? weir.Form|string

---@class weir.Sink
---@field name string
local Sink = {}

---Queues the event for this sink, as part of the transaction.
---@param ev weir.Output
---@param options? weir.SendOptions
function Sink:send(ev, options) end

-- HTTP -------------------------------------------------------------------------------------------------

---@class weir.Message
---@field headers table<string, string> By lower-case name.
---@field body string
local Message = {}

---@return any value Nil if the body is not JSON.
---@return string? problem
function Message:json() end

---@class weir.Response: weir.Message
---@field status integer
---@field ok boolean Whether it is a 2xx.

---A failed attempt at one event.
---@class weir.Failure: weir.Message
---@field status? integer Nil without a response.
---@field error string
---@field attempt integer From 1.

---@class weir.Request
---@field method string
---@field path string
---@field query table<string, any> Decoded. A repeated name has a list.
---@field headers table<string, string> By lower-case name.
---@field body string
local Request = {}

---A body that is not JSON gives the request a 400.
---@return any
function Request:json() end

---Decodes a form. A repeated name has a list.
---@return table<string, any>
function Request:form() end

---Give at most one of `body`, `json` and `form`.
---@class (exact) weir.CallOptions
---@field query? weir.Form|string
---@field headers? weir.Headers
---@field body? string
---@field json? any
---@field form? weir.Form
---@field timeout? weir.Duration In place of the service's.

---A path cannot lead outside the service's URL. Any status is a response; nil means that none came.
---@class weir.Service
---@field name string
local Service = {}

---@param path? weir.Text
---@param options? weir.CallOptions
---@return weir.Response? response
---@return string? problem
function Service:get(path, options) end

---@param path? weir.Text
---@param options? weir.CallOptions
---@return weir.Response? response
---@return string? problem
function Service:post(path, options) end

---@param method string
---@param path? weir.Text
---@param options? weir.CallOptions
---@return weir.Response? response
---@return string? problem
function Service:request(method, path, options) end

-- Stores -----------------------------------------------------------------------------------------------

---Holds JSON values. Each call is atomic.
---@class weir.Store
local Store = {}

---@param key string|number
---@param default? any For a key that has no value.
---@return any
function Store:get(key, default) end

---@param key string|number
---@param value any
---@param ttl? weir.Duration Default: the store's.
function Store:set(key, value, ttl) end

---Sets the key unless it has a value.
---@param key string|number
---@param value any
---@param ttl? weir.Duration
---@return boolean added
function Store:add(key, value, ttl) end

---Adds to a number, which starts at 0. Only a new entry takes `ttl`.
---@param key string|number
---@param amount? number Default 1.
---@param ttl? weir.Duration
---@return number sum
function Store:incr(key, amount, ttl) end

---@param key string|number
---@return boolean existed
function Store:delete(key) end

---@class weir.Blobs
---@field name string
local Blobs = {}

---Moves the data to the store, and sets `dataref` and `datasha256`.
---@param ev weir.Event
---@param options? { keep_data: boolean? }
---@return true? ok
---@return string? problem
---@return boolean? retryable
---@nodiscard
function Blobs:offload(ev, options) end

---Fills in the data from `dataref`. An event that has data and no `dataref` is left as it is.
---@param ev weir.Event
---@return true? ok
---@return string? problem
---@return boolean? retryable
---@nodiscard
function Blobs:load(ev) end
