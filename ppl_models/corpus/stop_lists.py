"""Where each language's stop words come from."""

# Read a list before adding its language: NLTK's Arabic, for one, stops "dollar", "gold" and "science".
NLTK_LANGUAGES = (
    "catalan",
    "chinese",
    "danish",
    "dutch",
    "english",
    "finnish",
    "french",
    "german",
    "hebrew",
    "hungarian",
    "italian",
    "norwegian",
    "portuguese",
    "romanian",
    "russian",
    "spanish",
    "swedish",
    "turkish",
)

# Words in NLTK's lists that name a subject, such as "safety", "combat" and "task", and so are not stopped.
SUBJECT_WORDS = {
    "chinese": "任务 安全 应用 战斗 现代 移动 练习 行为 行动 进步 问题",
    "hebrew": "נגר עז מקום",
    "hungarian": "cikk cikkek cikkeket",
}

# What NLTK lacks. For English, German and Russian: modals, light verbs, fillers and greetings, which would
# otherwise head every topic of a forum, and contractions typed without an apostrophe. For the others: function
# words, of which the Danish, Korean and Turkish come from bm25s (MIT licence). No word here names a subject.
MORE_STOP_WORDS = {
    "english": """
        able absolutely across actually ago almost along already also although always among another
        anybody anymore anyone anything anyway anyways anywhere apparently arent around away back
        basically became become becomes besides bit btw came cannot cant certain certainly come comes
        coming could couldnt definitely didnt doesnt done dont eg either else enough especially etc even
        ever every everybody everyone everything exactly far gave get gets getting give given gives giving
        go goes going gone gonna got gotta gotten hadnt haha hasnt havent hello hes hey hi hmm honestly
        however idk ie im imho imo indeed instead isnt ive keep kinda knew know knows least less let lets
        like likely literally lmao lol lot lots made make makes making many may maybe might mostly much
        must need needs neither never nobody none nope nothing often oh ok okay one ones onto others
        otherwise per perhaps please pretty probably put quite rather really said say saying says see seem
        seemed seems seen several shall shes shouldnt simply since somebody somehow someone something
        sometimes somewhat somewhere sorta still stuff sure take taken takes taking tbh tell thank thanks
        thats therefore theres theyre thing things think thinks though thus told took totally toward
        towards tried tries try trying unless upon us use used uses using usually via vs wanna want wanted
        wants wasnt way well went werent whatever whats whenever whereas whether whose within without wont
        would wouldnt yeah yep yes yet youll youre youve""",
    "german": """
        ab beim bereits bisschen bitte dabei dadurch dafür daher danke daran darauf darum davon deshalb
        deswegen drauf drin eben echt egal eh eher eigentlich einfach erst etwa ganz gar geht genau gerade
        gern gerne gibt halt hast hätte hätten immer irgendwie ja je kannst klar kommt könnten leider
        macht mal mehr müssen naja natürlich ne nein nem nen ner nie oft ok okay schon seit sogar sollen
        sowas sowie tatsächlich trotzdem viele vielleicht warum wer wieso wirklich wohl worden wurde
        wurden wäre wären ziemlich überhaupt bzw dh ua usw zb""",
    "russian": """
        буду будут ваш вообще вроде всем всё ещё её именно какие какое которая которого которое которой
        котором которые который которых кстати либо могут мои нам наш наша наши неё нужно нём однако оно
        очень пока почему поэтому просто своего своей свои своих свой спасибо такая также такие такое те
        типа хотя чём эта этим этих это""",
    "hindi": """
        अगर अपना अपनी अपने अब आप इन इस इसके इसे उन उनका उनकी उनके उस उसका उसकी उसके उसे एक एवं ऐसे और कई कर करता
        करते करना करने कहा का कि किया किसी की कुछ के को कोई क्या गई गए गया जब जा जिस जैसे जो तक तथा तब तुम तो था
        थी थे दिया द्वारा नहीं ने पर फिर बहुत बाद भी मुझे में मेरा मेरी मेरे मैं यदि यह यहाँ यहां या ये रहा रही रहे
        लिए लेकिन वह वहाँ वे वो सकता सकते सब सभी साथ से हम ही हुआ हुई हुए हूँ हूं है हैं हो होता होती होते होने""",
    "danish": """
        blevet både dine dit ej fordi før hvem hver hvilke hvilken hvilket hvordan hvorfor hvornår ingen intet
        ja kan kom kun mellem må måske nogen samme selvom så sådanne sådant uden ved vores vort""",
    "turkish": """
        ancak artık ayrıca bana bazen bazıları ben benden beni benim beri bile bize bizi bizim buna bunda
        bundan bunlar bunlara bunlardan bunları bunların bunu bunun burada böyle böylece dahi değil diğer
        dolayı dolayısıyla fakat göre hakkında hala halde halen hangi hatta hemen henüz herhangi herkes
        herkesin hiçbir hiçbiri ilgili itibaren itibariyle işte kadar karşın kendi kendilerine kendini kendisi
        kendisine kendisini kimden kime kimi kimler kimse lakin madem mi nedir nereden ona ondan onlar onlara
        onlardan onları onların onu onun oysa pek rağmen sadece sen senden seni senin sizden sizi sizin ta
        tarafından tümü veyahut yerine yine yoksa zaten zira üzere şuna şunda şundan şunlar şunlara şunlardan
        şunu şunun şöyle bir olan olarak olduğu sonra var yok""",
    "korean": """
        가 각 각각 각자 같다 같이 거의 것 것들 게다가 겨우 결국 곧 과 과연 관하여 관한 그 그들 그때 그래
        그래도 그래서 그러나 그러니 그러니까 그러면 그러므로 그런데 그럼 그렇지 그렇지만 그리고 그저 까지 나 너
        너희 네 누구 다른 다만 다소 다음 단지 당신 대하여 대해서 더구나 더불어 동시에 동안 들 등 등등 따라
        따라서 딱 때 때문에 또 또한 로 로부터 를 마저 마치 만약 만일 만큼 매번 몇 모두 무슨 무엇 물론 및
        바로 반드시 부터 불구하고 비록 설마 습니까 습니다 심지어 아 아니 아니라면 아니면 아무도 약간 어 어느
        어디 어떠한 어떤 어떻게 어째서 언제 얼마 얼마나 에 에게 에서 여기 여러분 여전히 오직 오히려 와 왜
        왜냐하면 우리 우리들 우선 위하여 위해서 으로 으로서 을 응 의 의해 이 이것 이곳 이때 이러한 이런 이번
        이었다 일단 있다 자기 자신 잠깐 잠시 저 저것 저기 저희 전부 제 조금 조차 좀 중에서 즉 차라리 참
        통하여 하나 하면서 하지만 하하 한다면 함께 해요 했어요 혹시 혹은 훨씬""",
    "arabic": """
        أثناء أحد أصبح أكثر ألا أما أم أن أنا أنت أنتم أنك أننا أنه أنها أنهم أني أو أي أيضا أين إذ إذا إذن إلا إلى
        إلي إليه إليها إنما التي الذي الذين اللي الآن بأن بأنه بس بشكل بعد بعض بك بل بما به بها بهذا بين بينما تحت
        تكون تلك تم ثم جدا حتى حول حيث حين خلال دون ذات ذلك سوف شكرا شيء ضمن على عليك عليكم علينا عليه عليها عليهم عن
        عند عندما عندي عنه عنها غير فإن فقد فقط فلا فهو فهي فوق في فى فيما فيه فيها قال قبل قد كأن كان كانت كانوا كذلك
        كل كم كما كنت كي كيف لأن لأنه لا لدى لدي لديه لذلك لقد لك لكل لكم لكن لكنه لم لما لماذا لن لنا له لها لهذا لهم
        لو لي ليس ليست ما ماذا متى مثل مش مع معه مما من منذ منه منها منهم نحن نحو نعم نفس هؤلاء هذا هذه هكذا هل هم هما
        هن هنا هناك هو هي وأن وأنا وإذا والتي والذي وبعد وذلك وعلى وعن وفي وقد وكان وكانت وكل ولا ولكن ولم ولو وما ومع
        ومن وهذا وهذه وهو وهي يا يتم يجب يعني يكون يمكن""",
    "bulgarian": """
        аз ако бе без беше би бил била били било бъде бяха вас вече ви вие все всеки всички всичко във върху ги го да
        дали до докато дори един една едно за защо защото или им има имам как какво както като кога когато което които
        кой който която къде към ли ме между ми много мога може му на над нас не него нещо нея ни ние нищо но някой
        няма обаче от още пак по повече под преди през при пък са само се сега си след сме сте съм със също тази така
        там те тези ти то това този той трябва тук тя тях че ще""",
    "chinese": """
        的 了 是 在 我 你 您 他 她 它 这 那 有 和 与 及 或 就 不 没 也 都 很 太 更 最 还 又 再 才 只 吗 呢 吧 啊 呀 哦
        嘛 啦 个 些 着 过 得 地 把 被 给 让 对 从 向 到 为 以 于 而 但 之 其 此 所 等 会 能 要 想 说 去 来 上 下 中 里
        一 们 么 啥 谁 哪 跟 比 用 做 看 好 多 我的 你的 他的 她的 一个 这个 那个 一下 真的 不是 就是 也是 都是 觉得
        谢谢 這 與 沒 還 嗎 個 著 過 給 讓 對 從 為 於 會 說 來 裡 們 麼 誰 我們 你們 他們 這個 那個 一個 這些 這樣
        那麼 什麼 怎麼 因為 沒有 還是 還有 已經 雖然 然後 覺得 應該 現在 謝謝""",
    "czech": """
        aby ale ani ano asi až bez bude budou by bych byl byla byli bylo být co což do ho já jak jako je jeho jej
        jejich její jen jenom jestli ještě ji jim již jsem jsi jsme jsou jste jí kam kde kdo kdy kdyby když ke která
        které kterou který kteří mezi mi mně moc mu musí my má mám máte mě může můj na nad nebo než ne není nic nám nás
        něco od on ona oni pak po pod podle pokud pouze pro proto protože proč před přes při se si ta tak taky také tam
        tedy ten tento teď ti to toho tom tomu toto tu ty tím už ve velmi vy vám vás však vše všechno za ze že""",
    "french": """
        alors après aussi autre avant avoir bien bonjour car cela celle celui cet cette chez comme comment donc dont
        déjà elles encore entre faire fait faut leurs là merci moins peu peut plus pourquoi puis quand quel quelle
        quelque quoi rien sans si sous tous tout toute toutes trop très ça être""",
    "greek": """
        αλλά αν αντί από ακόμα ακόμη αυτά αυτές αυτή αυτήν αυτό αυτοί αυτόν αυτός αυτού αυτούς αυτών αφού για γιατί δε
        δεν δηλαδή εάν εγώ εδώ είμαι είμαστε είναι είσαι είστε είχα είχε εκεί εκείνη εκείνο εκείνος εμείς ένα έναν ένας
        ενός ενώ επειδή επί επίσης εσείς εσύ έτσι έχει έχεις έχετε έχουμε έχουν έχω ήταν θα ίσως κάθε και κάνει κάποια
        κάποιος κατά κάτι κι μα μας με μέσα μετά μέχρι μη μην μια μιας μόνο μου μπορεί να ναι οι όλα όλες όλοι όμως
        οποία οποίο οποίος όπου όπως όσο όταν ότι ούτε όχι πάνω παρά πιο ποια ποιο ποιος πολύ πότε που πρέπει πριν προς
        πως σαν σας σε σου στα στη στην στις στο στον στους τα τη την της τι τις το τον τότε του τους τώρα των χωρίς
        ως""",
    "hungarian": "elő először előtt is ha ő ők őket",
    "indonesian": """
        ada adalah agar aja akan aku anda antara apa atau bagaimana bagi bahwa banyak begitu belum bisa boleh buat
        bukan dalam dan dapat dari dengan di dia gak hanya harus hingga ia ini itu jadi jika juga kalau kalo kami kamu
        kan karena ke kenapa kepada ketika kita lagi lain lalu lebih maka mana masih mau mereka mungkin namun nya oleh
        pada para pun saat saja sama sampai sangat saya sebagai sebuah secara sedang sehingga semua seperti serta
        setelah sih sudah tak tapi telah tentang terhadap tersebut tetapi tidak udah untuk ya yaitu yang yg""",
    "japanese": """
        あ い う え お か が き く け こ さ し す せ そ た だ ち っ つ て で と ど な に ぬ ね の は ば へ べ ま み む
        め も や よ ら り る れ ろ わ を ん ー あの あり ありがとう ある あれ いい いう いた いる いま うち から かも
        かった くだ ください くらい けど ここ こちら こと この これ これら さん しか しかし した して しま しょう
        しよう じゃ すぎ する そう そこ そして その それ それで そんな たい ただ たち ため たら たり だけ だっ だった
        だろう ちょっと った って つい てい ていた ている てる でき できる でし でした でしょう です では でも という
        とか とき として とても どう どこ どの ない なお なか なかっ なく なけれ なっ なった など なの なら なり なる
        なん について によって による ので のに ほど まし ました ます ませ ません また まだ まで みたい もう もの よう
        より られ られる れる わけ んで 私 僕 俺 彼 彼女 何 方 的 思 思う 思い 言 言う""",
    "persian": """
        آن آنها از است اگر اما او ای این اینکه با باشد باید بر برای بعد به بود بوده بی بین تا تو چرا چه چون خود خیلی
        دارد دارم دارند داشت در دیگر را رو روی شد شدن شده شما شود فقط کرد کردن کرده کند کنم کنند کنید که ما من می
        میشود میشه میکند میکنم نه نیز نیست ها های هر هست هستند هم همه همین هیچ ولی یا یک یکی یه""",
    "polish": """
        aby albo ale ani aż bardzo bez bo by być był była było były będzie chyba ci co coś czy czyli dla dlaczego
        dlatego do gdy gdzie go ich im ja jak jakie jakiś jako je jednak jego jej jest jestem jeszcze jeśli jeżeli już
        ją kiedy kto ktoś która które którego której który których lub ma mam mi mnie mogę może można mu my mój na nad
        nam nas nawet nic nich nie niż no od on ona oni oraz po pod przed przez przy się sobie są ta tak takie także tam
        te tego tej ten teraz też to tu ty tych tylko tym we więc wszystko za ze że żeby""",
    "thai": """
        กว่า กัน กับ การ ก็ ของ ขึ้น คน ครับ ความ คะ คือ คุณ ค่ะ จะ จาก จึง ฉัน ซึ่ง ด้วย ตาม ต้อง ถึง ถ้า ทั้ง ทำ ที่
        ทุก นะ นั้น นี้ บ้าง ผม มัน มา มาก มี ยัง ว่า หรือ อยู่ อย่าง อะไร อีก เขา เคย เป็น เพราะ เพื่อ เมื่อ เรา เลย
        แต่ แบบ และ แล้ว โดย ใน ให้ ได้ ไป ไม่ ไว้ ไหม""",
    "ukrainian": """
        або аж але без би бо був буде була були було бути вам вас вже ви вона вони воно все всі від він де для до дуже
        же за зараз його йому коли лише мене мені ми може можна мій на навіть над нам нас не немає них ну ні ніж от по
        при про під після саме себе собі та так також там те теж ти то тобто тоді того тому треба тут тільки хто це цей
        цього ця ці через чи чому ще що щоб щось як яка яке який якщо які із їх її""",
    "vietnamese": """
        ai anh bạn bị cho chưa chỉ các cái còn có cùng cũng cả của do em gì hay hơn khi không là làm lại mà mình mỗi
        một nhiều như nhưng những nào này nên nó nếu nữa phải ra rất rằng rồi sau sẽ sự thì thế trong trên tôi tại từ
        và vào vì vẫn vậy về với ạ đang đây đã đó được đến để""",
}
