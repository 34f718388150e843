<?xml version="1.0" encoding="utf-8"?>
<posts>
  <row Id="1" PostTypeId="1" CreationDate="2024-03-14T09:30:00.000" Score="3" Title="Crème" Body="&lt;p&gt;Is &lt;code&gt;&amp;lt;div&amp;gt;&lt;/code&gt; a block?&lt;/p&gt;" OwnerUserId="7" Tags="&lt;html&gt;&lt;css&gt;" />
  <row Id="2" PostTypeId="2" ParentId="1" CreationDate="2024-03-14T09:40:00.000" Score="1" Body="&lt;p&gt;Yes.&lt;/p&gt;" />
  <row Id="3" PostTypeId="4" CreationDate="2024-03-14T09:45:00.000" Body="A tag wiki." />
</posts>
