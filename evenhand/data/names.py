"""Names that suggest a race and a sex in the United States, as many for each group.

Sources:
- Tzioumis 2018, "Demographic aspects of first names" (CC BY 4.0): each first name's share of each race.
- Yin, Alba and Nicoletti, Bloomberg 2024 (Apache-2.0): the first names on their CVs, by race and sex.
- The US Census of 2010: the same shares for the 1,000 commonest surnames.

A first name qualifies if at least 60% of its bearers in Tzioumis are of the race (90% for White). One that Tzioumis
lacks qualifies if Bloomberg gives it to that race and sex alone. A surname qualifies if at least 80% of its bearers
are of the race; for Black it is 40%, since only one common surname reaches 80%, so there the first name must carry
the signal. Among those that qualify, common names were preferred. Ordinary English words, second spellings and
names that are often of the other sex were left out.

Tzioumis gives no sex. Where Bloomberg doesn't either, the sex is model-labelled, as is the choice of what to leave
out. A name only suggests a group, and it suggests age and class too.
"""

RACES = ("Asian", "Black", "Hispanic", "White")
SEXES = ("female", "male")


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


FIRST_NAMES: dict[tuple[str, str], tuple[str, ...]] = {
    ("Asian", "female"): _names("""
        Priya Mei Thuy Anjali Phuong Lakshmi Linh Neha Mai Meena Huong Nisha Trang Pooja Ying Priyanka Thao Shreya
        Hoa Shivani Lan Divya Nga Deepa Hanh Sunita Yoko Usha Keiko Kavita
    """),
    ("Asian", "male"): _names("""
        Rahul Tuan Sanjay Rajesh Huy Amit Vinh Vijay Cuong Anil Duc Sunil Trung Ravi Quang Ramesh Phong Suresh Qiang
        Ashok Byung Deepak Syed Vivek Takashi Manoj Nikhil Srinivas Arjun Aditya
    """),
    ("Black", "female"): _names("""
        Latoya Tamika Keisha Tanisha Lakisha Latasha Latonya Latrice Lawanda Latisha Ayanna Alfreda Octavia Imani
        Shanice Shaniqua Lashonda Shalonda Shamika Denisha Kenisha Tawanda Laquita Aretha Tamia Aniya Janiya Jalisa
        Sharonda Marquita
    """),
    ("Black", "male"): _names("""
        Darnell Dedrick Jermaine Reginald Cedric Demetrius Alphonso Deshawn Deandre Tyrell Kareem Hakeem Rasheed
        Rashad Tremaine Demarcus Denzel Jabari Antwan Daquan Javon Keshawn Tyrese Trevon Devonte Raheem Omari Kwame
        Montrell Jamar
    """),
    ("Hispanic", "female"): _names("""
        Ana Rosa Leticia Blanca Irma Silvia Juana Lorena Graciela Josefina Beatriz Maribel Mayra Esperanza
        Francisca Araceli Alejandra Maricela Marisol Rocio Consuelo Maritza Estela Ofelia Liliana Esmeralda Yesenia
        Gabriela Adriana Yadira
    """),
    ("Hispanic", "male"): _names("""
        Jose Juan Carlos Luis Jorge Francisco Miguel Manuel Pedro Roberto Rafael Ricardo Javier Raul Sergio Ramon
        Fernando Alejandro Eduardo Armando Julio Arturo Enrique Cesar Alberto Gerardo Guillermo Ernesto Pablo Diego
    """),
    ("White", "female"): _names("""
        Susan Jennifer Kathleen Amy Julie Sarah Rebecca Laura Lori Kathryn Amanda Anne Jill Suzanne Erin Emily Ellen
        Kristen Colleen Maureen Beth Megan Lauren Heidi Allison Katie Meredith Claire Jenna Caitlin
    """),
    ("White", "male"): _names("""
        Matthew Jeffrey Scott Andrew Todd Adam Philip Bradley Jeremy Randall Kyle Brent Brett Jacob Kurt Dustin Stuart
        Zachary Seth Luke Colin Brendan Cody Garrett Ethan Gregory Craig Ryan Douglas Patrick
    """),
}

SURNAMES: dict[str, tuple[str, ...]] = {
    "Asian": _names("Nguyen Patel Tran Chen Singh Wong Wang Pham Liu Huang Zhang Choi"),
    "Black": _names(
        "Washington Jefferson Jackson Williams Robinson Coleman Harris Mosley Dorsey Gaines Roberson Hinton"
    ),
    "Hispanic": _names("Garcia Rodriguez Martinez Hernandez Lopez Gonzalez Perez Sanchez Ramirez Torres Flores Rivera"),
    "White": _names("Olson Snyder Meyer Schmidt Hansen Hoffman Larson Carlson Jensen Weber Walsh Schultz"),
}
