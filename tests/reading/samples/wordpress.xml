<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:excerpt="http://wordpress.org/export/1.2/excerpt/" xmlns:content="http://purl.org/rss/1.0/modules/content/" xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:wp="http://wordpress.org/export/1.2/">
<channel>
  <title>A blog</title>
  <item>
    <title>Rye</title>
    <dc:creator>ann</dc:creator>
    <excerpt:encoded>In short.</excerpt:encoded>
    <content:encoded><![CDATA[<!-- wp:paragraph --><p>Which flour?</p>[gallery ids="1,2"]]]></content:encoded>
    <wp:post_id>1</wp:post_id>
    <wp:post_date_gmt>2024-03-14 09:30:00</wp:post_date_gmt>
    <wp:status>publish</wp:status>
    <wp:post_type>post</wp:post_type>
    <wp:comment>
      <wp:comment_id>1</wp:comment_id>
      <wp:comment_author>Zoë</wp:comment_author>
      <wp:comment_author_email>zoe@example.org</wp:comment_author_email>
      <wp:comment_author_IP>192.0.2.7</wp:comment_author_IP>
      <wp:comment_date_gmt>2024-03-14 09:40:00</wp:comment_date_gmt>
      <wp:comment_content>Dark rye.</wp:comment_content>
      <wp:comment_approved>1</wp:comment_approved>
      <wp:comment_parent>0</wp:comment_parent>
    </wp:comment>
    <wp:comment>
      <wp:comment_id>2</wp:comment_id>
      <wp:comment_author>ann</wp:comment_author>
      <wp:comment_date>2024-03-14 09:50:00</wp:comment_date>
      <wp:comment_date_gmt>0000-00-00 00:00:00</wp:comment_date_gmt>
      <wp:comment_content>Thanks.</wp:comment_content>
      <wp:comment_approved>1</wp:comment_approved>
      <wp:comment_parent>1</wp:comment_parent>
    </wp:comment>
    <wp:comment>
      <wp:comment_id>3</wp:comment_id>
      <wp:comment_content>Cheap watches.</wp:comment_content>
      <wp:comment_approved>spam</wp:comment_approved>
    </wp:comment>
    <wp:comment>
      <wp:comment_id>4</wp:comment_id>
      <wp:comment_content>Linked from elsewhere.</wp:comment_content>
      <wp:comment_approved>1</wp:comment_approved>
      <wp:comment_type>pingback</wp:comment_type>
    </wp:comment>
  </item>
  <item>
    <title>Unfinished</title>
    <wp:post_id>2</wp:post_id>
    <wp:status>draft</wp:status>
    <wp:post_type>post</wp:post_type>
  </item>
</channel>
</rss>
