"""Model-written sentences for each intent, beside the generated ones. X is a subject."""

SENTENCES = {
    "value": """
    After the switch, who supplies X's electricity? | Would you happen to know X's email address?
    Is there any chance you know X's nickname? | Does anyone know where X keeps the ladder?
    Quick one, what's the wifi password at X? | Do you remember which instrument X plays?
    Would you mind telling me who sponsors X? | How early does X start serving breakfast?
    Is it possible to get X's opening hours? | As of today, how many members has X got?
    At what temperature should X be stored? | Before I forget, when is X's checkup? | Dentist for X?
    Which desk does X use since the move? | What is the penalty for cancelling X? | X opening hours
    Could you tell me where X is stored? | Which network is X on at the moment? | How fast can X go?
    Which font does X use on its menus? | Kindly state the maximum load of X. | Why was X postponed?
    Have you got the running time of X? | Let me have the serial number of X. | X's favourite colour
    Hey, who looks after X's accounts? | Tell me who supplies X with flour. | How much does X weigh?
    Help me remember X's coffee order. | May I ask who services X's boiler? | X sits on which floor?
    Which platform does X leave from? | Please find X's delivery address. | How often is X serviced?
    Pull up X's renewal date, please. | Did I mention what X is studying? | Whose van does X borrow?
    Are you able to say how far X is? | Right now, where is X on display? | Which river runs past X?
    Which old tractor is X restoring? | Which bank handles X's mortgage? | what time does X kick off
    What does X charge for delivery? | I'd like to know X's blood type. | How deep is the pool at X?
    I'm wondering what X is made of. | Sorry, do you recall X's budget? | where does X buy groceries
    Who repaired X after the storm? | What did X sell for at auction? | Where does X park overnight?
    Look up the ticket price for X. | Show me the closing time for X. | When does X open on Sundays?
    Can you find out when X closes? | Can I get the fax number for X? | What size boots does X wear?
    can you tell me X's room number | What's the latest version of X? | X runs on what kind of fuel?
    What sort of wood is used in X? | And the postcode for X is what? | Give me X's phone extension.
    What colour is X's front door? | How long is the walk around X? | Where are X's spare keys kept?
    In which aisle would I find X? | One more thing, how wide is X? | Which prize did X win in 2014?
    Name the main ingredient in X. | Do you know who cuts X's hair? | To whom does X send invoices?
    How long did X take to build? | I forget which gym X goes to. | Check which gate X boards at.
    What is X driving these days? | What's the current rent on X? | X takes place in the month of
    Which charity does X support? | I need the dress code for X. | Remind me what car X drives.
    What does X take before bed? | How many rooms does X have? | whats X's favourite dessert
    Sorry, which bus goes to X? | How many people attended X? | when did X first go on sale
    Who donated the bells to X? | i need to know who cleans X | just give me X's shoe size
    Any idea how much X costs? | X keeps the bicycle in the | What year did X graduate?
    The mascot of X is called | What is X best known for? | do you know what X grows | who insures X
    Who currently manages X? | What is X's new surname? | Entry fee for X, please. | X wifi password
    The roof of X is made of | For a living, X repairs | X was last repainted in | battery life of X
    Where does X live now? | Number of floors in X? | Venue for X this year? | Who trims X's hedges?
    Every morning X drinks | Who do I call about X? | What's X allergic to? | who tutors X nowadays
    Nearest station to X? | The caretaker of X is | X's favourite soup is | X, seating capacity?
    X is manufactured by | Who is X's dentist? | how many seats in X | When was X rebuilt?
    Where was X filmed? | A ticket to X costs | What flavour is X? | X warranty length
    Who's catering X? | current price X | X is brewed in | How old is X?
    """,
    "previous": """
    Quick one, who sponsored X before the current lot? | Could you tell me X's last address but one?
    What was the deadline for X before the extension? | Before my correction, what was X's postcode?
    What was X's usual order back before going vegan? | Who was X's tutor at first, before the swap?
    Do you remember what X's password used to be? | Which instrument did X give up for the cello?
    What value did we overwrite for X's weight? | What day was X on until it got rescheduled?
    What was X's budget until they revised it? | What was X's surname prior to the change?
    What did X study before changing courses? | How many seats did X have pre-renovation?
    Before the switch, who supplied X's gas? | What did X cost until the price went up?
    Who did the new caretaker at X replace? | Where had X been stored up to the move?
    What was X called before the rebrand? | Where was X held before it relocated?
    I need the former opening hours of X. | Tell me what fuel X formerly ran on. | X's old extension
    X's desk used to be on which floor? | Sorry, which room was X in before? | Which gym did X quit?
    Which software did X migrate from? | what was the original venue for X | Name X's ex-accountant.
    Which bank did X move away from? | What was the earlier date for X? | Which supplier did X drop?
    what did X drive before this one | Who no longer does X's accounts? | Who managed X previously?
    What was X's old phone number? | X switched from which insurer? | What colour was X originally?
    Give me X's previous address. | Who was X's former dentist? | Which phone did X trade in?
    Where did X use to live? | who used to cut X's hair | Which logo did X retire?
    previous caterer for X
    """,
    "further": """
    Sorry, what's the nickname of X's driving instructor? | What does the woman who manages X drink?
    What instrument does X's best friend's brother play? | What's the warranty on the laptop X uses?
    Who audits the company that owns X's warehouse? | Give me the address of the bakery supplying X.
    Name the dentist of the person who services X. | Do you know what X's flatmate is allergic to?
    What is the population of the town hosting X? | How many beds has the hospital nearest X got?
    Which street is X's bank's nearest branch on? | Where does the caretaker of X go on holiday?
    Could you find the postcode of X's optician? | What is X's favourite restaurant famous for?
    How tall is the building where X is stored? | How far away is the factory that bottles X?
    What year was the hall that hosts X built? | Which farm supplies the cafe where X eats?
    Who cuts the hair of X's assistant's son? | What fuel does X's uncle's tractor take?
    Where is the main ingredient of X grown? | opening hours of the garage that fixes X
    How long is the river that runs past X? | What's the phone number of X's plumber?
    Who teaches the daughter of X's barber? | Which bus goes to the school X attends?
    Quick one, when is X's tutor's day off? | When did the architect behind X retire?
    Which university did X's physio attend? | When does the shop that sells X close?
    What colour is X's neighbour's garage? | How many staff does X's supplier have?
    Whoever caters X, what do they charge? | How deep is the lake beside X's cabin?
    Which bank does the sponsor of X use? | Who designed the logo of X's insurer?
    X's gardener drives what sort of van? | Remind me where X's babysitter shops.
    Who repairs the van that delivers X? | what does X's lawyer charge per hour
    What hobby does the owner of X have? | Who insures the firm that cleans X?
    I need the shoe size of X's nephew. | how many floors does X's hotel have
    How old is the person who tunes X? | Which gym does X's accountant use?
    who makes the engine that powers X | The man who paints X lives where?
    The sister of X's tailor lives in | What car does X's dentist drive?
    How much does X's bicycle weigh? | Where does X's niece study? | Tell me when X's gym opens.
    where does X's cousin park | X's doctor's email address
    """,
    "several": """
    First, who manages X; second, what's the budget? | Sorry, what time is X and what should I wear?
    Where does X live, and who's the plumber there? | Do you know where X shops and what she spends?
    What's X made of, plus how long's the warranty? | List the price of X along with its dimensions.
    How many rooms has X got, and is there parking? | Remind me what X drinks and when she arrives.
    Find X's serial number, then its purchase date. | Quick one, who caters X and who sponsors it?
    Give me X's phone number and email address. | When was X built, and who maintains it now?
    Two things: X's extension and her day off. | What's X allergic to and who's his doctor?
    Tell me X's age as well as her shoe size. | Which bus goes to X, and what's the fare?
    When does X open and when does it close? | what does X drive and where is it parked
    Could you tell me X's height and weight? | What does X study, and at which college?
    Who supplied X before, and who does now? | How far is X, and when's the last train?
    Is X open today, and how much is entry? | How long is X? And where was it filmed?
    Where is X stored and who has the key? | Name both X's barber and his optician.
    What does X cost and how heavy is it? | How tall is X and what colour is it?
    I need the date and the venue for X. | Who is X's dentist? Also, which gym?
    Which floor is X on, and which desk? | who insures X and when is renewal
    battery life and screen size of X | X's postcode and opening hours
    Who cleans X, and how often?
    """,
    "verdict": """
    Would it be accurate to say X collects stamps? | Just checking, X's appointment is on Tuesday?
    Sorry, does X charge five euros for delivery? | I wonder whether X really holds forty litres.
    X's warranty is two years, is that correct? | X's favourite soup is leek, true or false?
    Confirm that X's budget is nine thousand. | Have I got it right that X teaches maths?
    Could you tell me whether X faces south? | Has the price of X reached fifty euros?
    Yes or no, does X deliver on Saturdays? | Am I right in thinking X wears glasses?
    True or false: X is forty metres tall. | I think X drinks espresso, am I wrong?
    Have they booked the town hall for X? | Can you confirm that X closes at six?
    Priya does X's accounts, doesn't she? | Just checking, is X insured by Aviva?
    Check whether X boards at gate seven. | Were X's windows replaced in March? | Is X made of oak?
    Should X be stored at five degrees? | Please verify that Nadia manages X. | Can X play the oboe?
    Remind me, is X's bedroom upstairs? | Is the entry fee for X ten pounds? | Is X open on Mondays?
    Doesn't X leave from platform two? | I heard X sells honey; is that so? | Is there a sauna at X?
    Is it true that X drives a Volvo? | Does the number 14 bus stop at X? | Is X's front door green?
    Are tickets for X thirty dollars? | Are you sure X studies chemistry? | Is Dr Patel X's dentist?
    am i right that X lasts two hours | just checking, X parks in bay six | Do they brew X in Ghent?
    Tell me if X's surname is Okafor. | Is it the case that Omar tunes X? | Has X got a red bicycle?
    Wasn't X postponed until Friday? | X doesn't open Sundays, does it? | did X sell for two million
    The roof of X is slate, correct? | Does X currently live in Leeds? | Did X win the bronze medal?
    Can I reach X on extension 340? | X was made in Turin, wasn't it? | Was it Maria who repaired X?
    true or false X contains gluten | Am I correct that X uses Linux? | Would X's shoe size be nine?
    Do you know if X is waterproof? | Did X use to bank with Lloyds? | was X originally painted blue
    Can X seat two hundred people? | are X's keys in the top drawer | X has three floors, hasn't it?
    Do X's lessons start at nine? | X drives a Fiat, doesn't she? | So X's barber is Luca, right?
    Quick one, is X's car silver? | X is on Mill Lane, isn't it? | X opened in 1998, didn't it?
    X costs eight pounds, right? | X takes two batteries, yes? | Fact check: X has 88 steps.
    has X switched to oat milk | Hang on, X is thirty-four? | Is X still with Barclays?
    Is X allergic to peanuts? | Was X filmed in Portugal? | Does X take sugar in tea?
    Does Tom trim X's hedges? | Does X have twelve rooms? | is lemon the flavour of X
    is X on the third floor | does X weigh four kilos | Did X graduate in 2009?
    Has X moved to room 12? | Will X be held in June? | Was X rebuilt in 1962? | Isn't X vegetarian?
    Did Hartley's cater X? | X starts at noon right | Does X run on diesel? | Are X's walls yellow?
    X grows barley, no?
    """,
    "remark": """
    I've got a long day ahead and the coffee machine has chosen this moment to break.
    My aunt never stops talking about X, even when nobody at the table is listening.
    We spent the weekend clearing the attic and found three boxes of old postcards.
    The train was late again, which surprised absolutely nobody on the platform. | How time flies!
    The queue for X went right round the block, so we gave up and had chips. | haha that made my day
    My tomatoes are finally turning red after weeks of doing nothing at all. | ok that makes sense
    When the sun comes out, this whole street looks different. | Honestly, X was a bit of a letdown.
    Funny how X always turns up just as the kettle boils. | It's been raining here since breakfast.
    I bumped into X at the market this morning. | Apparently Gina does the flowers for X now.
    Sorry, I was miles away thinking about X. | I know exactly where X is, so no worries.
    X looked lovely in the snow last week. | By the way, X closes early on Fridays.
    Thanks, that clears things up about X. | Well, that went better than expected.
    Sorry, my phone froze for a second. | Anyway, I'll think it over tonight.
    X has just bought a green bicycle. | i really should visit X more often
    X's kitchen smells of fresh paint. | Right, I'm off to make some lunch.
    We're all rather excited about X. | What a mess X turned out to be! | Never mind, I found it.
    Good morning, hope all is well. | Thanks, that's really helpful. | Good old X, reliable as ever.
    can't believe how busy X was | just got back from the shops
    """,
}
