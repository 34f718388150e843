<?xml version="1.0" encoding="utf-8"?>
<disqus xmlns="http://disqus.com" xmlns:dsq="http://disqus.com/disqus-internals">
  <thread dsq:id="1">
    <title>Rye</title>
    <createdAt>2024-03-14T09:30:00Z</createdAt>
    <author><name>Ann</name><username>ann</username></author>
  </thread>
  <post dsq:id="1">
    <message>Regretted.</message>
    <createdAt>2024-03-14T09:40:00Z</createdAt>
    <isDeleted>true</isDeleted>
    <author><email>guest@example.org</email></author>
    <ipAddress>192.0.2.7</ipAddress>
    <thread dsq:id="1"/>
  </post>
  <post dsq:id="2">
    <message><![CDATA[<p>Dark rye.</p>]]></message>
    <createdAt>2024-03-14T09:50:00Z</createdAt>
    <author><name>Zoë</name></author>
    <thread dsq:id="1"/>
    <parent dsq:id="1"/>
  </post>
  <post dsq:id="3">
    <message>Cheap watches.</message>
    <isSpam>true</isSpam>
    <thread dsq:id="1"/>
  </post>
</disqus>
