<?xml version="1.0" encoding="utf-8"?>
<comments>
  <row Id="1" PostId="2" Score="0" Text="Only if a&lt;b and c&gt;d." CreationDate="2024-03-14T09:50:00.000" UserId="7" />
</comments>
